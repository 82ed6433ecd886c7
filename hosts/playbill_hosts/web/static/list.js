// The list of runs. The server searches and pages it, so this holds one page.

import { batchLink, poll, request, runLink } from "./api.js";
import { arrange, button, h, render } from "./dom.js";
import { ago, cost, joined, mark } from "./words.js";

const PERIOD = 2000;
const TYPING = 200;
const STATUSES = { "": "Any status", needs: "Needs you", running: "Running", queued: "Queued", waiting: "Waiting", success: "Succeeded", failed: "Failed", aborted: "Aborted", crashed: "Crashed" };

function fact([label, value]) {
  // A batch comes with a bar that is drawn for a terminal.
  const [, done, left, words] = value.match(/^(█*)(░*) (.*)/) ?? [];
  if (!words) return [h("dt", {}, label), h("dd", {}, value)];
  const bar = h("progress", { value: done.length, max: done.length + left.length, "aria-label": "Done" });
  return [h("dt.batch", {}, h("a", { href: batchLink(label) }, label)), h("dd.batch", {}, bar, words)];
}

export function runList(element) {
  let found = null;
  let problem = "";
  let [selected, last] = ["", ""];
  let pages = [];
  let [asked, typing, pressed] = [0, 0, false];
  const rows = h("div.rows");
  const fleet = h("section.fleet", { "aria-label": "Fleet", hidden: true });
  const words = h("input", { type: "search", placeholder: "Search titles, failures…", "aria-label": "Search runs", oninput: retype });
  const options = Object.entries(STATUSES).map(([value, label]) => h("option", { value }, label));
  const status = h("select", { "aria-label": "Status", onchange: () => turn([]) }, options);
  const batch = h("select", { "aria-label": "Batch", hidden: true, onchange: () => turn([]) });
  const filtered = () => words.value.trim() || status.value || batch.value;

  function row(run) {
    return h(
      `a.row.${run.id === last ? "last" : ""}`,
      { href: runLink(run.id), "data-key": run.id, "aria-current": run.id === selected && "page" },
      mark(run.needs ? "waiting" : run.status),
      h("span.name", {}, run.title),
      h("span.when", {}, ago(run.updated)),
      h("span.facts", {}, joined(run.status === "crashed" && "crashed", run.id, run.program, run.batch || run.folder, cost(run.usage))),
      run.note && h(run.needs ? "span.note.warn" : "span.note.facts", {}, run.note),
    );
  }

  function draw() {
    // A row must not move between the press and the release.
    if (pressed) return;
    const needing = found?.needing ?? { runs: [] };
    const others = found?.runs.filter(({ id }) => !needing.runs.some((run) => run.id === id)) ?? [];
    const group = (title, runs) => runs.length && [h("h2", { "data-key": ` ${title}` }, title), runs.map(row)];
    const allNeeding = () => ((status.value = "needs"), turn([], true));
    render(
      rows,
      problem && h("p.problem.empty", {}, problem),
      batch.value && h("a.button.more", { href: batchLink(batch.value), "data-key": " batch" }, "Review this batch"),
      group("Needs you", needing.runs),
      needing.older && button("All that need you", allNeeding, "more"),
      group(pages.length ? `Runs, page ${pages.length + 1}` : "Runs", others),
      found?.runs.length === 0 && h("p.empty", {}, filtered() ? "No run matches." : "No runs yet."),
      h(
        "div.choices",
        { "data-key": " pages" },
        pages.length && button("Newer runs", () => turn(pages.slice(0, -1), true)),
        found?.older && button("Older runs", () => turn([...pages, found.older], true)),
      ),
    );
  }

  async function refresh() {
    const ticket = ++asked;
    const query = { words: words.value, status: status.value, batch: batch.value, before: pages.at(-1) ?? "" };
    const answer = await request("page/runs", { query }).catch((error) => error);
    if (ticket !== asked) return;
    if (answer instanceof Error) problem = answer.status ? answer.message : "";
    else [found, problem] = [answer, ""];
    draw();
  }

  async function turn(to, focus = false) {
    pages = to;
    await refresh();
    rows.scrollTop = 0;
    if (focus) rows.querySelector(".row")?.focus();
  }

  function retype() {
    clearTimeout(typing);
    typing = setTimeout(() => turn([]), TYPING);
  }

  async function refreshFleet() {
    const { facts, batches } = await request("page/fleet").catch(() => ({}));
    if (!facts) return;
    fleet.hidden = !facts.length;
    render(fleet, h("dl", {}, facts.map(fact)));
    batch.hidden = !batches.length;
    render(batch, ["", ...batches].map((name) => h("option", { value: name, "data-key": `:${name}` }, name || "Any batch")));
  }

  rows.addEventListener("pointerdown", () => (pressed = true));
  for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => setTimeout(() => (pressed = false)));
  const brand = h("a.brand", { href: "#/" }, h("img", { src: "static/icon.svg", alt: "" }), "Playbill");
  const header = h("header", {}, brand, h("a.button", { href: "#/new" }, "New run"));
  const footer = h("footer", {}, h("a", { href: "#/search" }, "Search"), h("a", { href: "#/blame" }, "Blame"), h("a", { href: "#/submit" }, "Submit tasks"), h("a", { href: "#/sign-ins" }, "Sign-ins"));
  arrange(element, header, h("div.filters", { role: "search" }, words, status, batch), fleet, rows, footer);
  return {
    refresh,
    close: poll(() => refresh().then(refreshFleet), PERIOD),
    select(id) {
      [selected, last, pressed] = [id, id || last, false];
      draw();
    },
  };
}
