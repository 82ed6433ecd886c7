// Offers `/commands` for a text box, which keeps the focus and drives the list.

import { request } from "./api.js";
import { h, render } from "./dom.js";

const FRESH = 10_000;
let lists = 0;

// `path` gives the commands. It is asked only once somebody types a slash.
export function completion(box, path) {
  const id = `commands-${++lists}`;
  const element = h("ul.completions", { id, role: "listbox", "aria-label": "Commands to choose from", hidden: true });
  let commands = [];
  let offered = [];
  let chosen = 0;
  let askedAt = -Infinity;
  box.setAttribute("aria-autocomplete", "list");
  box.setAttribute("aria-controls", id);

  function draw() {
    const option = ({ name, arguments: hint, description }, at) =>
      h("li", { id: `${id}-${at}`, role: "option", "aria-selected": String(at === chosen), onclick: () => accept(at) }, h("code", {}, name), hint && h("code.quiet", {}, hint), h("span.quiet", {}, description));
    render(element, offered.map(option));
    element.hidden = !offered.length;
    if (offered.length) box.setAttribute("aria-activedescendant", `${id}-${chosen}`);
    else box.removeAttribute("aria-activedescendant");
    element.children[chosen]?.scrollIntoView({ block: "nearest" });
  }

  const offer = (choices) => (([offered, chosen] = [choices, 0]), draw());

  function update() {
    const begun = box.value;
    if (!/^\/[\p{L}\p{N}_.:-]*$/u.test(begun) || document.activeElement !== box) return offer([]);
    if (performance.now() - askedAt > FRESH) {
      askedAt = performance.now();
      request(path).then((found) => ((commands = found), update()), () => {});
    }
    const rank = ({ name }) => (name === begun ? 0 : name.startsWith(begun) ? 1 : name.includes(`:${begun.slice(1)}`) ? 2 : 3);
    offer(commands.filter((each) => rank(each) < 3).sort((one, other) => rank(one) - rank(other)));
  }

  function accept(at) {
    box.value = `${offered[at].name} `;
    box.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function onkeydown(event) {
    if (!offered.length || event.isComposing || event.shiftKey) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) (chosen = (chosen + step + offered.length) % offered.length), draw();
    else if (event.key === "Escape") offer([]);
    else if (event.key === "Tab" || (event.key === "Enter" && offered[chosen].name !== box.value)) accept(chosen);
    else return;
    event.preventDefault();
    event.stopImmediatePropagation();
  }

  box.addEventListener("keydown", onkeydown, { capture: true });
  box.addEventListener("input", update);
  box.addEventListener("blur", () => offer([]));
  // A press on the list would take the focus from the box, and so close the list before the click.
  element.addEventListener("mousedown", (event) => event.preventDefault());
  return { element, update };
}
