import { code, count, h, mark } from "./dom.js";

function markdown(html) {
  const element = h("div.prose");
  // The server renders this from Markdown, with raw HTML and images turned off.
  element.innerHTML = html;
  return element;
}

const folded = (summary, ...body) => h("details", {}, h("summary", {}, summary), body);

const DRAW = {
  user: (entry) =>
    h(
      `div.said.${entry.origin}`,
      {},
      h("div.who", {}, entry.origin === "person" ? "You" : `Prompt${entry.source ? ` from ${entry.source}` : ""}`),
      h("div.text", {}, entry.text),
      entry.images && h("small", {}, count(entry.images, "image")),
    ),
  assistant: (entry) =>
    h(
      `div.reply.${entry.state}`,
      {},
      entry.thinking && folded("Thinking", h("div.text.thinking", {}, entry.thinking)),
      markdown(entry.html),
    ),
  tool: (entry) =>
    h(
      "div.call",
      {},
      folded(
        [
          mark(entry.status),
          h("b", {}, entry.name),
          h("span.subject", {}, entry.subject),
          entry.exit_code && h("small", {}, `exit ${entry.exit_code}`),
        ],
        entry.preview && entry.preview !== entry.subject && code(entry.preview),
        entry.output ? h("pre", {}, entry.output) : !entry.preview && h("p.empty", {}, "No output."),
      ),
    ),
  request: (entry) =>
    h("div.asked", {}, entry.answer && [entry.prompts.map((text) => h("div.text", {}, text)), h("small", {}, entry.answer)]),
  step: (entry) =>
    h("div.step-line", {}, mark(entry.status), h("b", {}, entry.actor), h("span", {}, entry.detail || entry.status)),
  notice: (entry) =>
    h(
      `div.notice.${entry.level}.${entry.topic}`,
      {},
      entry.detail ? folded(entry.text, h("pre", {}, entry.detail)) : h("div.text", {}, entry.text),
    ),
};

// A view lists every entry's key in order, and carries only the entries that changed.
export function transcript() {
  const element = h("div.transcript", { role: "log" });
  const drawn = new Map();

  function update({ keys, entries }) {
    const kept = new Set(keys);
    for (const [key, node] of drawn) {
      if (kept.has(key)) continue;
      node.remove();
      drawn.delete(key);
    }
    for (const key of keys.filter((key) => key in entries)) {
      const entry = entries[key];
      const node = DRAW[entry.kind]?.(entry) ?? h("div");
      const old = drawn.get(key);
      if (entry.speaker) node.prepend(h("div.speaker", {}, entry.speaker));
      if (old?.querySelector("details")?.open) node.querySelector("details")?.toggleAttribute("open", true);
      if (old) old.replaceWith(node);
      else element.append(node);
      drawn.set(key, node);
    }
  }

  return { element, update };
}
