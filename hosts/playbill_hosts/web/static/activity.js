// The lines above the message box: what is under way or waited for, what is queued, what went unmet.

import { button, h, render } from "./dom.js";
import { duration } from "./words.js";

export function activity({ retry, cancel }) {
  const element = h("div.activity");
  let view, seenAt, timer;

  // The server sends spans of time, since this device's clock may differ from its own.
  function draw() {
    const { wait, doing, queued, unmet, interruptible, standing, run } = view;
    const passed = (Date.now() - seenAt) / 1000;
    const left = wait && duration(Math.max(Math.ceil(wait.seconds - passed), 0));
    const steers = standing !== "behind";
    const words = wait
      ? h("span.warn", { role: "timer" }, `Trying again in ${left}: waiting for ${wait.model}`)
      : doing && h("span", { role: "timer" }, h("span.spinner"), h("span.what", {}, doing.words), h("small", {}, duration(Math.floor(doing.seconds + passed))));
    const buttons = steers && [wait && button("Try now", retry), interruptible && button("Cancel turn", cancel)];
    const labelled = (label, texts) => texts.length && h(`div.${label.toLowerCase()}`, { tabindex: 0, "data-key": label }, texts.map((text) => h("p", {}, h("small", {}, label), text)));
    render(
      element,
      labelled("Unmet", unmet),
      labelled("Queued", queued),
      run.status === "queued" && !wait && h("p.facts", {}, "Waiting for a worker."),
      (words || (steers && interruptible)) && h("div.doing", { "data-key": "doing" }, words || h("span.facts", {}, "Waiting for your answer"), buttons),
    );
  }

  function update(next) {
    [view, seenAt] = [next, Date.now()];
    clearInterval(timer);
    if (view.wait || view.doing) timer = setInterval(draw, 500);
    draw();
  }

  return { element, update, close: () => clearInterval(timer) };
}
