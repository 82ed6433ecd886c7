// What this browser keeps between visits: its key, drafts and commands on their way. Never a secret
// answer. A proxy may serve several Playbills from one origin, so names start with the path.

const PREFIX = `playbill:${location.pathname}:`;

// Storage may be full or switched off, and then things last as long as the page.
const unstored = new Map();

export function recall(name) {
  if (unstored.has(name)) return unstored.get(name);
  try {
    return JSON.parse(localStorage.getItem(PREFIX + name));
  } catch {
    return null;
  }
}

export function keep(name, value) {
  try {
    if (value) localStorage.setItem(PREFIX + name, JSON.stringify(value));
    else localStorage.removeItem(PREFIX + name);
    unstored.delete(name);
  } catch {
    unstored.set(name, value);
  }
}

export function namesUnder(start) {
  try {
    const names = Object.keys(localStorage).filter((name) => name.startsWith(PREFIX + start));
    return names.map((name) => name.slice(PREFIX.length));
  } catch {
    return [];
  }
}

// Fills a form's named controls from its draft, and keeps the draft as they change.
export function keepDraft(form, name) {
  const controls = () => [...form.querySelectorAll("[name]:not(.secret)")];
  const ticks = (control) => ["checkbox", "radio"].includes(control.type);
  const place = (control) => (ticks(control) ? `${control.name}=${control.value}` : control.name);
  const draft = recall(name) ?? {};
  for (const control of controls().filter((each) => Object.hasOwn(draft, place(each)))) {
    control[ticks(control) ? "checked" : "value"] = draft[place(control)];
    control.fit?.();
  }
  form.addEventListener("input", () => {
    keep(name, Object.fromEntries(controls().map((each) => [place(each), ticks(each) ? each.checked : each.value])));
  });
}
