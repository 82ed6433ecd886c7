// Elements are built from nodes and text, so nothing in a run is ever read as markup.

export function h(spec, attributes = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter(Boolean);

export const fill = (element, ...children) => element.replaceChildren(...present(children));

// Redraws only when the data differs, so that focus, selection and open menus survive updates.
export function whenChanged(element, draw) {
  let last;
  return (data) => {
    const now = JSON.stringify(data);
    if (now !== last) fill(element, draw(data));
    last = now;
  };
}

const MARKS = {
  good: { success: "✓", ok: "✓", completed: "✓", stopped: "✓" },
  bad: { failed: "✕", error: "✕", timeout: "✕", crashed: "✕", invalid: "✕" },
  warn: { waiting: "?", asking: "?", aborted: "■", cancelled: "■", denied: "⊘", unknown: "!" },
  busy: { running: "●", in_progress: "●", started: "▸", repeated: "↻" },
  quiet: { skipped: "–", queued: "…" },
};

const toneOf = (status) => Object.keys(MARKS).find((tone) => status in MARKS[tone]) ?? "quiet";

export function mark(status) {
  const tone = toneOf(status);
  return h(`span.mark.${tone}`, { role: "img", "aria-label": status, title: status }, MARKS[tone][status] ?? "○");
}

export const badge = (status) => h(`span.badge.${toneOf(status)}`, {}, status);

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function cost(usage) {
  if (!usage?.priced) return "";
  return `$${usage.cost.toFixed(usage.cost > 0 && usage.cost < 0.1 ? 4 : 2)}`;
}

export function ago(time) {
  const minutes = (Date.now() - Date.parse(time)) / 60000;
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${Math.floor(minutes)} min ago`;
  if (minutes < 1440) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(time).toLocaleDateString(undefined, { month: "short", day: "numeric" });
}

export function diff(text) {
  const kind = (line) => {
    if (/^(@@|diff --git |index |\+\+\+ |--- |(new|deleted) file mode)/.test(line)) return "meta";
    return { "+": "added", "-": "removed" }[line[0]] ?? "";
  };
  const lines = text.replace(/\n$/, "").split("\n");
  return h("pre.diff", {}, h("code", {}, lines.map((line) => h(`span.${kind(line)}`, {}, line + "\n"))));
}

export const code = (text) => (/^@@ /m.test(text) ? diff(text) : h("pre", {}, text));

let toastTimer;

export function toast(message) {
  const element = document.getElementById("toast");
  element.textContent = message;
  element.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), 8000);
}
