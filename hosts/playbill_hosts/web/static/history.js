// The pages of search and blame. The question is in the address, so Back returns to its answer.

import { request, runLink } from "./api.js";
import { arrange, back, field, h, heading } from "./dom.js";
import { ago, count, joined } from "./words.js";

const eventLink = (run, seq) => runLink(run, `at/${seq}`);

function hits({ runs, more }, text) {
  const hit = ({ run, seq, kind, text: words }) =>
    h("li", {}, h("a", { href: eventLink(run, seq) }, h("small", {}, `${kind} · ${seq}`), h("code", {}, words)));
  const group = (run) => [
    h("h2", {}, run.title || run.id),
    h("p.facts", {}, joined(run.id, ago(run.created), run.more && `${count(run.more, "more hit")} not shown`)),
    h("ul.hits", {}, run.hits.map(hit)),
  ];
  if (!runs.length) return h("p.empty", {}, `No run has "${text}".`);
  return [runs.map(group), more && h("p.empty", {}, "Older runs have it too. ", h("code", {}, "playbill search --all"), " lists them.")];
}

// Lines in a row from one call share a block, with what is known of that call beside them.
function blocks({ lines, acts }) {
  const found = [];
  lines.forEach(([place, text], at) => {
    if (found.at(-1)?.place !== place) found.push({ place, first: at + 1, texts: [] });
    found.at(-1).texts.push(text);
  });
  const width = `${lines.length}`.length;
  return found.map(({ place, first, texts }) => {
    const act = acts[place];
    const facts = act && h("dl", {}, act.facts.map(([label, words]) => [h("dt", {}, label), h("dd", {}, words)]));
    const who = act && [h("a", { href: eventLink(act.run, act.seq) }, place), h("details", {}, h("summary", {}, act.facts[0]?.[1] ?? "More"), facts)];
    const code = texts.map((text, at) => `${`${first + at}`.padStart(width)}  ${text}`).join("\n");
    return h(`div.blamed.${act ? "by-run" : ""}`, {}, h("div.author", {}, who), h("pre", {}, code));
  });
}

const KINDS = {
  search: { title: "Search", label: "A command, an error or any words", draw: hits },
  blame: { title: "Blame", label: "The path of a file in the project", draw: blocks },
};

export function historyPage(kind, text = "") {
  const { title, label, draw } = KINDS[kind];
  let [open, asked] = [true, 0];
  const input = h("input", { type: "search", value: text, required: true, autocapitalize: "off", spellcheck: "false" });
  const [status, answer] = [h("div.remarks", { role: "status" }), h("div.answer")];
  const form = h("form.query", { onsubmit }, field(label, input), h("button.primary", {}, title));
  const element = h("section.sheet.wide", {}, h("header", {}, back(), heading(title)), form, status, answer);

  function onsubmit(event) {
    event.preventDefault();
    history.replaceState(null, "", `#/${kind}/${encodeURIComponent(input.value.toWellFormed?.() ?? input.value)}`);
    ask(input.value);
  }

  // The server indexes for a moment at a time, and says how many events are left.
  async function ask(words) {
    const ticket = ++asked;
    arrange(status, h("p.facts", {}, "Looking…"));
    for (let most = 0; ; ) {
      const found = await request(`page/${kind}`, { query: { text: words } }).catch((error) => error);
      if (!open || ticket !== asked) return;
      if (found instanceof Error) return arrange(answer), arrange(status, h("p.problem", {}, found.message));
      if (!found.left) return arrange(status, found.notes.map((note) => h("p.notice", {}, note))), arrange(answer, draw(found, words));
      most = Math.max(most, found.left);
      const bar = h("progress", { max: most, value: most - found.left, "aria-label": "Indexed" });
      arrange(status, h("p.facts", {}, bar, ` Indexing: ${count(found.left, "event")} left`));
    }
  }

  if (text) ask(text);
  return { title, element, close: () => (open = false) };
}
