import { request } from "./api.js";
import { ago, cost, fill, h, mark, whenChanged } from "./dom.js";

const PERIOD = 2000;

function fact([label, value]) {
  // A batch comes with a bar that is drawn for a terminal.
  const [, done, left, words] = value.match(/^(█*)(░*) (.*)/) ?? [];
  if (!words) return [h("dt", {}, label), h("dd", {}, value)];
  const bar = h("progress", { value: done.length, max: done.length + left.length });
  return [h("dt.batch", { title: label }, label), h("dd.batch", {}, bar, words)];
}

const fleetPanel = (facts) =>
  facts.length &&
  h("dl.fleet", { "aria-label": "Fleet" }, facts.map(fact));

const needsPerson = (run) => run.pending?.length > 0 && ["running", "waiting"].includes(run.status);

function row(run, selected) {
  const asked = needsPerson(run) && run.pending[0];
  const folder = run.workspace?.split("/").pop();
  return h(
    "a.row",
    { href: `#/runs/${encodeURIComponent(run.id)}`, "aria-current": run.id === selected && "page" },
    mark(asked ? "waiting" : run.status),
    h("span.name", {}, run.program || "agent"),
    h("span.when", {}, run.when),
    h("span.facts", {}, [run.id, folder, cost(run.usage)].filter(Boolean).join(" · ")),
    asked && h("span.asks", {}, asked.questions?.[0]?.prompt ?? asked.kind),
  );
}

function groups({ runs, selected, filtered }) {
  const titled = [
    ["Needs you", runs.filter(needsPerson)],
    ["Runs", runs.filter((run) => !needsPerson(run))],
  ];
  if (!runs.length) return h("p.empty", {}, filtered ? "No run matches." : "No runs yet.");
  return titled.map(([title, some]) => some.length && [h("h2", {}, title), some.map((run) => row(run, selected))]);
}

export function runList(element, about) {
  let runs = [];
  let selected = "";
  const rows = h("div.rows");
  const extras = h("div.panels");
  const draw = whenChanged(rows, groups);
  const drawFleet = whenChanged(extras, fleetPanel);
  const search = h("input", { type: "search", placeholder: "Filter runs", "aria-label": "Filter runs", oninput: show });

  function show() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const text = (run) => [run.id, run.program, run.status, run.workspace].join(" ").toLowerCase();
    const found = runs.filter((run) => words.every((word) => text(run).includes(word)));
    draw({ runs: found.map((run) => ({ ...run, when: ago(run.updated) })), selected, filtered: words.length > 0 });
  }

  async function refresh() {
    runs = await request("runs").catch(() => runs);
    show();
    await request("fleet").then(drawFleet, () => {});
  }

  const brand = h("a.brand", { href: "#/" }, h("img", { src: "static/icon.svg", alt: "" }), "Playbill");
  const start = about.programs.length && h("a.button", { href: "#/new" }, "New run");
  fill(element, h("header", {}, brand, start), search, extras, rows);
  element.hidden = Boolean(about.run);
  if (!about.run) {
    setInterval(() => document.hidden || refresh(), PERIOD);
    refresh();
  }
  return {
    refresh: () => about.run || refresh(),
    select(id) {
      selected = id;
      show();
    },
  };
}
