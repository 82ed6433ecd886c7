// Hands over a list of tasks. Each becomes a run on a branch of its own.

import { batchLink, request } from "./api.js";
import { arrange, back, field, h, heading, render, textBox } from "./dom.js";
import { keep, keepDraft } from "./kept.js";
import { ordering } from "./start.js";
import { count } from "./words.js";

const TYPING = 300;

// Shows how the server reads the list, so that nobody finds out in the morning.
function preview(box) {
  const element = h("div.preview");
  let timer;

  async function read() {
    const tasks = box.value;
    const found = await request("page/tasks", { body: { tasks } }).catch((error) => ({ tasks: [], warnings: [error.message] }));
    if (tasks !== box.value) return;
    const titles = h("ol", {}, found.tasks.map((title) => h("li", {}, title)));
    render(element, found.warnings.map((text) => h("p.notice.warning", {}, text)), tasks.trim() && h("details", { "data-key": "tasks" }, h("summary", {}, count(found.tasks.length, "task")), titles));
  }

  box.addEventListener("input", () => (clearTimeout(timer), (timer = setTimeout(read, TYPING))));
  return { element, read };
}

function taskForm({ program: usual, programs }) {
  const fitting = programs.filter(({ takes_tasks }) => takes_tasks).map(({ name }) => name);
  const first = fitting.includes(usual) ? usual : "task";
  const tasks = textBox({ name: "tasks", rows: 6, required: true, placeholder: "- Fix the rounding of totals\n- Add a test for refunds" });
  const line = (name, more) => h("input", { name, autocapitalize: "off", spellcheck: "false", ...more });
  const [form, read] = [h("form.fields"), preview(tasks)];
  const done = ({ batch, warnings }) => (keep(`warnings/${batch}`, warnings), batchLink(batch));
  const problem = ordering(form, "submit", { path: "page/batches", order: () => Object.fromEntries(new FormData(form)), done });
  arrange(
    form,
    field("Tasks", tasks, "A Markdown list, or one task a line. Headings and ticked items are skipped."),
    read.element,
    field("Check (optional)", line("until", { placeholder: "pytest -q" }), "A task is done only when this command passes."),
    field("Setup (optional)", line("setup", { placeholder: "npm ci" }), "Runs once in each task's worktree, before any work."),
    field("Batch name (optional)", line("batch")),
    field("Most to spend, in dollars (optional)", line("batch_cost", { type: "number", min: 0, step: "any" })),
    field("Program", h("select", { name: "program" }, fitting.map((name) => h("option", { selected: name === first }, name)))),
    problem,
    h("button.primary", {}, "Submit"),
  );
  keepDraft(form, "submit");
  if (tasks.value) read.read();
  return form;
}

export function submitPage() {
  const element = h("section.sheet", {}, h("header", {}, back(), heading("Submit tasks")));
  const offer = (about) => element.append(h("p.facts", {}, "each on its own branch of ", h("code", {}, about.workspace)), taskForm(about));
  request("about").then(offer, (error) => element.append(h("p.problem", {}, error.message)));
  return { title: "Submit tasks", element };
}
