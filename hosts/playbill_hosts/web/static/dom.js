// Elements are built from nodes and text, so nothing in a run is ever read as markup.

const HANDLERS = ["onclick", "ontoggle", "oninput", "onchange", "onsubmit", "onkeydown"];

export function h(spec, attributes = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  if (classes.some(Boolean)) element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  for (const child of present(children)) element.append(child);
  return element;
}

const present = (children) => children.flat(Infinity).filter(Boolean);

// A button that `render` never turns into another, since a finger may be on its way to it.
export const button = (label, onclick, style = "", more = {}) =>
  h(`button.${style}`, { type: "button", "data-key": label, onclick, ...more }, label);

// Makes `nodes` the children, moving none that is in its place: a move loses focus and scrolling.
export function arrange(parent, ...nodes) {
  const wanted = new Set(present(nodes));
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// Changes the children to look like these, in place, so that focus, a selection and a click that
// is under way all survive. Children are matched by `data-key`, or else by their order.
export function render(parent, ...children) {
  const olds = [...parent.childNodes];
  const keyed = new Map(olds.map((old) => [old.dataset?.key, old]));
  const others = olds.filter((old) => !old.dataset?.key).reverse();
  const kept = present(children).map((child) => {
    const fresh = child instanceof Node ? child : new Text(child);
    const key = fresh.dataset?.key;
    const old = key ? keyed.get(key) : others.pop();
    keyed.delete(key);
    return old?.nodeName === fresh.nodeName ? morph(old, fresh) : fresh;
  });
  arrange(parent, kept);
}

export function morph(old, fresh) {
  if (old instanceof Text) {
    if (fresh.data.startsWith(old.data)) old.appendData(fresh.data.slice(old.length));
    else old.data = fresh.data;
    return old;
  }
  // Whether something is unfolded is the reader's choice.
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || old.getAttribute(name) === value) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) if (old[name] || fresh[name]) old[name] = fresh[name];
  render(old, [...fresh.childNodes]);
  return old;
}

export const field = (label, control, hint) =>
  h("div.field", {}, h("label", {}, h("span", {}, label), control), hint && h("small", {}, hint));

// A box for text that keeps its line breaks and grows with them. With `send`, Enter sends it.
export function textBox(attributes, send) {
  const box = h("textarea", { rows: 1, ...attributes });
  const least = box.rows;
  box.fit = () => (box.rows = Math.max(least, Math.min(box.value.split("\n").length, 8)));
  box.addEventListener("input", box.fit);
  box.addEventListener("keydown", (event) => {
    // A touch keyboard has no Shift-Enter, so there Enter makes a new line.
    const typing = event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches;
    if (!send || event.key !== "Enter" || typing) return;
    event.preventDefault();
    if (!event.repeat) send();
  });
  return box;
}

export const heading = (...content) => h("h1", { tabindex: -1 }, content);
export const back = () => h("a.back", { href: "#/", "aria-label": "Runs" }, "‹");
