// The panes beside the transcript: steps and tasks, changed files, and raw events.

import { pagePath, request, runPath } from "./api.js";
import { diffViewer } from "./diff.js";
import { button, h, render } from "./dom.js";
import { mark } from "./words.js";

export function stepsPane() {
  const element = h("div.pane.steps");
  const taskRow = (task) => h("li", {}, mark(task.status), h("span", {}, task.text));
  const stepRow = ({ depth, status, label, progress, note }) =>
    h("li", { "data-depth": Math.min(depth, 4) }, mark(status), h("span", {}, label), h("small", {}, progress), note && h("span.facts", {}, note));

  function update({ steps, tasks, exact }) {
    render(
      element,
      steps.length && [h("h2", {}, "Steps"), h("ol", {}, steps.map(stepRow))],
      tasks.length && [h("h2", {}, "Tasks"), h("ol", {}, tasks.map(taskRow))],
      !steps.length && !tasks.length && h("p.empty", {}, exact ? "No steps or tasks." : "Reading the log…"),
    );
  }

  return { element, update };
}

export function changesPane(id, comments) {
  const read = (query) => request(runPath(id, "changes"), { query });
  const viewer = diffViewer({ comments, fetchText: async (path) => (await read({ path })).files[0]?.text ?? "" });
  const remark = h("div", {}, h("p.empty", {}, "Loading…"));
  const element = h("div.pane.changes", {}, remark, viewer.element, comments.bar);
  let wanted, loaded, loading;

  async function update({ changes }) {
    wanted = changes;
    if (loading || wanted === loaded) return;
    loading = true;
    const found = await read().catch((error) => error);
    loading = false;
    if (found instanceof Error) return render(remark, h("p.problem", {}, found.message), button("Try again", () => update({ changes: wanted })));
    const nothing = found.notes.length ? "No recorded file has changed." : "No file has changed.";
    render(remark, h("p.facts", {}, found.files.length ? "To comment on a line, choose its number." : nothing));
    viewer.show(found);
    loaded = changes;
    update({ changes: wanted });
  }

  return { element, update };
}

export function eventsPane(id) {
  const element = h("div.pane.events");
  let [upto, head, asked] = [null, 0, 0];

  function row({ seq, type, actor, data }) {
    const summary = h("summary", {}, h("small", {}, `${seq}`), h("b", {}, type), h("span.subject", {}, actor));
    return h("details", { "data-key": seq, "data-seq": seq }, summary, h("pre", {}, JSON.stringify(data, null, 2).slice(0, 100_000)));
  }

  async function load() {
    const ticket = ++asked;
    const records = await request(pagePath(id, "events"), { query: upto ? { upto } : {} }).catch((error) => error);
    if (ticket !== asked) return;
    if (records instanceof Error) return render(element, h("p.problem", {}, records.message), button("Try again", load));
    const [first, last] = [records[0]?.seq, records.at(-1)?.seq];
    const turn = (label, to) => button(label, () => ((upto = to < head ? to : null), load().then(() => element.focus())));
    const pages = [first > 1 && [turn("First", 100), turn("Earlier", first - 1)], last < head && [turn("Later", last + 100), turn("Latest", head)]];
    render(element, h("div.choices.edge", { "data-key": "pages" }, pages), records.map(row));
  }

  function update({ seq }) {
    // The page stays as it is while an event is unfolded.
    const moved = seq !== head && !upto && !element.querySelector("details[open]");
    head = seq;
    if (moved) load();
  }

  return { element, update };
}
