// A batch's page: a row for each task, with its verdict, checks, size and cost.

import { poll, request, runLink } from "./api.js";
import { back, button, h, heading, render } from "./dom.js";
import { keep, recall } from "./kept.js";
import { showOutboxFor } from "./outbox.js";
import { change, checks, isRefusal, land, verdict } from "./review.js";
import { count, figure, joined, money } from "./words.js";

const PERIOD = 2000;

const linkTo = (row) => runLink(row.id, row.lands ? "changes" : "");

const task = (row) =>
  h(
    "li",
    { "data-key": row.id },
    h("a", { href: linkTo(row) }, row.title),
    h("span.verdict", {}, verdict(row)),
    h("span.checks", {}, checks(row)),
    h("span.change", {}, change(row)),
    h("span.cost", {}, row.cost === null ? "no price" : money(row.cost)),
    h("span.needs", {}, h("small", {}, row.id), " ", row.needs && h(row.open ? "span.warn" : "span.quiet", {}, row.needs)),
  );

function summary(rows) {
  const verdicts = new Map();
  for (const row of rows) verdicts.set(row.verdict, (verdicts.get(row.verdict) ?? 0) + 1);
  const spent = rows.reduce((sum, row) => sum + row.cost, 0);
  return joined(count(rows.length, "task"), ...[...verdicts].map(([word, number]) => `${figure(number)} ${word}`), spent && money(spent));
}

export function batchPage(name) {
  const [top, remarks, tasks] = [h("div.choices"), h("div.remarks", { role: "status" }), h("ol.tasks", { "aria-label": "Tasks" })];
  const element = h("section.sheet.wide", {}, h("header", {}, back(), heading(name)), top, showOutboxFor(), remarks, tasks);
  render(remarks, (recall(`warnings/${name}`) ?? []).map((text) => h("p.notice.warning", {}, text)));
  keep(`warnings/${name}`, null);

  function taken({ results, totals }) {
    const told = results.filter((each) => isRefusal(each) || each.notes.length);
    render(remarks, h("p", {}, totals), told.map(({ run, message, notes }) => h("p.notice.warning", {}, h("a", { href: runLink(run, "changes") }, run), ": ", [message, ...notes].join(" "))));
    refresh();
  }

  function draw({ rows, onto }) {
    const [ready, first] = [rows.filter((row) => row.verdict === "ready"), rows.find((row) => row.open)];
    const label = `Land ${count(ready.length, "ready task")}`;
    const landAll = () => confirm(`${label}${onto && ` on ${onto}`}?`) && land(ready, { label, taken });
    render(top, h("p.facts", {}, summary(rows)), ready.length && button(label, landAll), first && h("a.button.primary", { href: linkTo(first), "data-key": "review" }, "Review"));
    render(tasks, rows.map(task));
  }

  const missing = (error) => error.status && render(top, h("p.problem", {}, error.message.replace(/ `playbill fleet`.*/, "")));
  const refresh = () => request(`page/batches/${encodeURIComponent(name)}`).then(draw, missing);
  return { title: name, element, close: poll(refresh, PERIOD) };
}
