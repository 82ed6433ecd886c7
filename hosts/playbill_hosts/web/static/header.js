// The top of a run's page: what it is, how it stands, and what can be done with it as a whole.

import { batchLink, respond, runLink, runPath } from "./api.js";
import { back, button, h, heading, render } from "./dom.js";
import { badge, cost, count, joined, mark } from "./words.js";

const FORMATS = { html: "Web page", md: "Markdown", bundle: "Signed bundle", jsonl: "Events (JSONL)", csv: "CSV" };

// A link cannot carry the key, so the file is fetched, and then handed to the browser.
async function download(id, format) {
  const response = await respond(runPath(id, "export"), { query: { format }, patience: 600_000 });
  const name = response.headers.get("Content-Disposition").match(/filename="(.*)"/)?.[1] ?? `${id}.${format}`;
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function exportMenu(id, save) {
  const summary = h("summary.button", {}, "Export");
  const shut = () => ((menu.open = false), summary.focus());
  const link = ([format, label]) =>
    h("a", { href: runLink(id, `export/${format}`), onclick: (event) => (event.preventDefault(), shut(), save(format)) }, label);
  const menu = h("details.menu", { onkeydown: ({ key }) => key === "Escape" && shut() }, summary, h("div", {}, Object.entries(FORMATS).map(link)));
  menu.addEventListener("focusout", ({ relatedTarget }) => relatedTarget && !menu.contains(relatedTarget) && (menu.open = false));
  return menu;
}

export function runHeader(id, { alone, act }) {
  const title = heading(id);
  const [facts, actions, remark] = [h("div.about"), h("span.actions"), h("p.facts", { role: "status" })];

  async function save(format) {
    remark.textContent = "Preparing the export…";
    remark.textContent = await download(id, format).then(() => "", (error) => `The export failed. ${error.message}`);
  }

  const menu = exportMenu(id, save);
  const element = h("header", {}, !alone && back(), title, h("div.tools", {}, actions, menu), facts, remark);

  function update({ run, mode, checks, pending, idle, resumable, standing }) {
    const { status, usage } = run;
    const tokens = usage.input_tokens + usage.output_tokens;
    const shown = idle ? "idle" : status === "running" && pending.length ? "waiting" : status;
    const steers = ["running", "queued", "waiting"].includes(status) && standing !== "behind";
    const stop = () => confirm("Stop this run? It can be resumed.") && act.stop();
    render(title, run.title);
    render(
      facts,
      h("p.facts", {}, badge(shown), run.batch && !alone && [h("a", { href: batchLink(run.batch) }, run.batch), " · "], joined(run.id, run.program, tokens && count(tokens, "token"), cost(usage), run.model, run.effort && `${run.effort} effort`, mode !== "default" && `${mode} mode`)),
      checks.map(([verdict, line]) => h("p.check", {}, mark(verdict), `Check: ${line}`)),
    );
    render(actions, steers && (idle ? button("End", act.end) : button("Stop", stop)), resumable && !alone && button("Resume", act.resume));
  }

  return { element, title, update, save, menu };
}
