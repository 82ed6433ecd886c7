// The panes beside the transcript: steps and tasks, changed files, and raw events.

import { request, runPath } from "./api.js";
import { diff, fill, h, mark, whenChanged } from "./dom.js";

const MAX_EVENTS = 500;

function stepRow(step) {
  const took = step.seconds >= 1 && `${Math.round(step.seconds)} s`;
  const row = h(
    "li",
    {},
    mark(step.status),
    h("span.name", {}, step.label),
    h("small", {}, step.progress || took),
    (step.activity || step.reason) && h("span.facts", {}, step.activity || step.reason),
  );
  row.style.setProperty("--depth", step.depth);
  return row;
}

export function stepsPane() {
  const element = h("aside.steps", { "aria-label": "Steps" });
  const taskRow = (task) => h("li", {}, mark(task.status), h("span.name", {}, task.text));
  const update = whenChanged(element, ({ steps, tasks }) => [
    steps.length && [h("h2", {}, "Steps"), h("ol", {}, steps.map(stepRow))],
    tasks.length && [h("h2", {}, "Tasks"), h("ol", {}, tasks.map(taskRow))],
    !steps.length && !tasks.length && h("p.empty", {}, "No steps or tasks."),
  ]);
  return { element, update };
}

function fileDiff(file) {
  const counts = [h("span.good", {}, `+${file.added}`), h("span.bad", {}, `−${file.removed}`)];
  const summary = h("summary", {}, h("span.subject", {}, file.path), counts);
  return h("details.file", { open: true }, summary, file.text ? diff(file.text) : h("p.empty", {}, "Not shown."));
}

export function changesPane(id) {
  const element = h("div.changes");
  let loaded;

  async function update(version) {
    if (version === loaded) return;
    loaded = version;
    try {
      const { files, notes } = await request(runPath(id, "changes"));
      if (version !== loaded) return;
      const remarks = notes.map((note) => h("p.notice.warning", {}, note));
      fill(element, remarks, files.length ? files.map(fileDiff) : h("p.empty", {}, notes.length ? "No recorded file has changed." : "No file has changed."));
    } catch (error) {
      loaded = undefined;
      fill(element, h("p.problem", {}, error.message));
    }
  }

  return { element, update };
}

export function eventsPane() {
  const rows = h("div");
  const element = h("div.events", {}, h("p.empty", {}, "Events since this page opened. An export has them all."), rows);

  function add(record) {
    const summary = h("summary", {}, h("small", {}, `${record.seq}`), h("b", {}, record.type), h("span.subject", {}, record.actor));
    const row = h("details", { "data-seq": record.seq }, summary);
    row.addEventListener("toggle", () => row.append(h("pre", {}, JSON.stringify(record.data, null, 2))), { once: true });
    rows.append(row);
    if (rows.childElementCount > MAX_EVENTS) rows.firstChild.remove();
  }

  return { element, add };
}
