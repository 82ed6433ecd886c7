// The countdown of a wait for the model, with a button that cuts it short.

import { h } from "./dom.js";

function span(seconds) {
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  if (hours) return `${hours} h ${minutes} min`;
  return minutes ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
}

export function countdown(send) {
  let model, end, timer;
  const text = h("span", { role: "timer" });
  const button = h("button", { onclick: () => send("submit", { text: "/retry" }) }, "Try now");
  const element = h("p.banner.wait", { hidden: true }, text, button);

  function draw() {
    const left = Math.max(Math.ceil((end - Date.now()) / 1000), 0);
    text.textContent = `Trying again in ${span(left)}: waiting for ${model}`;
  }

  // The server sends the time that is left, since this device's clock may differ from its own.
  function update(wait, live) {
    clearInterval(timer);
    element.hidden = !wait;
    if (!wait) return;
    [model, end] = [wait.model, Date.now() + wait.seconds * 1000];
    button.hidden = !live;
    timer = setInterval(draw, 500);
    draw();
  }

  return { element, update };
}
