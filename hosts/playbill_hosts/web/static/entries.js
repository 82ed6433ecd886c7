// How each entry of a transcript looks. Its state and its words come from the server.

import { plainDiff } from "./diff.js";
import { h } from "./dom.js";
import { count, mark, toneOf } from "./words.js";

function markdown(html) {
  const element = h("div.prose");
  // The server renders this from Markdown, with raw HTML and images turned off.
  element.innerHTML = html;
  for (const link of element.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noreferrer" });
  for (const table of element.querySelectorAll("table")) table.tabIndex = 0;
  return element;
}

const output = (text, key) => text && h(`pre.${key}`, { tabindex: 0, "data-key": key }, text);

function callBody({ patch, preview, subject, output: printed }) {
  const parts = [patch && plainDiff(patch), output(patch ? "" : preview || subject, "given"), output(printed, "output")];
  return parts.some(Boolean) ? parts : h("p.empty", {}, "No output.");
}

// `fold(summary, body)` makes something to unfold, and calls `body` only once it is unfolded.
const DRAW = {
  user: (entry) =>
    h(
      `div.said.${entry.origin}`,
      {},
      h("div.who", {}, entry.origin === "person" ? "You" : `Prompt${entry.source ? ` from ${entry.source}` : ""}`),
      h("div.text", { tabindex: entry.origin === "prompt" && 0 }, entry.text),
      entry.attached.map((path) => h("small.attached", {}, `+ ${path}`)),
      entry.images && h("small", {}, count(entry.images, "image")),
    ),
  assistant: (entry, fold) =>
    h(
      `div.reply.${entry.state}`,
      {},
      entry.thinking && fold("Thinking", () => h("div.text.thinking", {}, entry.thinking)),
      markdown(entry.html),
      entry.state === "cut" && h("small", {}, "(cut short)"),
    ),
  tool: (entry, fold) =>
    h(
      "div.call",
      {},
      fold(
        [
          mark(entry.status),
          h("b", {}, entry.name),
          h("span.subject", {}, entry.subject),
          entry.outcome && h(`span.outcome.${toneOf(entry.status)}`, {}, entry.outcome),
          entry.permission && h("small", {}, entry.permission),
        ],
        () => callBody(entry),
      ),
    ),
  request: (entry) =>
    h("dl.asked", {}, entry.answers.map(([prompt, answer]) => [h("dt.text", {}, prompt), h("dd", {}, answer)])),
  step: (entry) =>
    h("div.step-line", {}, mark(entry.status), h("b", {}, entry.actor), h("span", {}, entry.detail || entry.status)),
  notice: (entry, fold) =>
    h(
      `div.notice.${entry.level}.${entry.topic}`,
      {},
      entry.detail ? fold(entry.text, () => h("pre", {}, entry.detail)) : h("div.text", {}, entry.text),
    ),
};

// A name goes above an entry only where one agent's work gives way to another's.
export function speakerOf(entry, before) {
  const own = ["assistant", "tool"].includes(entry.kind) && ["user", "assistant", "tool"].includes(before?.kind);
  return own && before.actor !== entry.actor ? entry.actor.replace(/^host$/, "You") : "";
}

export function drawEntry(entry, { speaker, unfolded, ontoggle }) {
  const fold = (summary, body) => h("details", { "data-key": "fold", ontoggle }, h("summary", {}, summary), unfolded && body());
  const node = DRAW[entry.kind](entry, fold);
  if (speaker) node.prepend(h("div.speaker", { "data-key": "speaker" }, speaker));
  return node;
}
