// The end of a run's review: land it or discard it, and move to the next run that needs a person.

import { pagePath, poll, request, runLink } from "./api.js";
import { button, h, render } from "./dom.js";
import { send } from "./outbox.js";
import { badge, count, mark, size } from "./words.js";

const PERIOD = 3000;
const LONG = 6 * 3600 * 1000;
const CHECKS = { passed: "ok", failed: "failed", stale: "warning" };

export const verdict = (row) => badge(row.mark, row.verdict);
export const checks = (row) => row.checks && h("span", {}, mark(CHECKS[row.checks]), `checks ${row.checks}`);
export const change = (row) => row.files && h("span", {}, count(row.files, "file"), " ", size(row));
export const isRefusal = ({ outcome }) => ["refused", "held"].includes(outcome);

// Only what the rows' runs had done when they were shown lands. Checks may take long.
export function land(rows, { run, label, taken, ...how }) {
  const seen = Object.fromEntries(rows.map(({ id, seq }) => [id, seq]));
  return send({ run, label, taken, path: "page/land", body: { seen, ...how }, topic: "landing", patience: LONG });
}

export function reviewBar(id, { unsent, changed }) {
  const element = h("div.review-bar", { role: "group", "aria-label": "Review" });
  let [found, result, view] = [{}, null, null];

  async function refresh() {
    found = await request(pagePath(id, "review")).catch(() => found);
    draw();
  }

  async function taken({ results }) {
    result = { ...results[0], changes: view.changes };
    await refresh();
    changed();
    if (document.activeElement === document.body) element.querySelector("a, button")?.focus();
  }

  function asked(question, act) {
    const lost = unsent() ? `\n\n${count(unsent(), "comment")} will not have been sent.` : "";
    return () => confirm(question + lost) && ((result = null), draw(), act());
  }

  function actions(row) {
    const where = found.onto ? ` on ${found.onto}` : "";
    const lands = (label, question, how, style) => button(label, asked(question, () => land([{ id: row.id, seq: view.seq }], { run: id, label, taken, ...how })), style);
    const discard = () => send({ run: id, label: "Discard", taken, path: pagePath(id, "discard"), body: {}, topic: "landing" });
    const byHand = result?.obstacle === "by hand";
    return [
      row.discards && button("Discard", asked(`Remove the worktree and the branch of ${row.id}? Its log is kept.`, discard)),
      row.fixable && lands("Fix and land", `Have its agent mend this, and then land it${where}, with no further look?`, { fix: true, by_hand: byHand }),
      row.lands && !byHand && lands("Land", `Land ${row.id}${where}?`, {}, "primary"),
      row.lands && byHand && lands("Land with those", `Land ${row.id}${where}, with the changes that are not the run's?`, { by_hand: true }),
    ];
  }

  function draw() {
    const busy = !view || ["running", "queued"].includes(view.run.status) || view.pending.length;
    const row = !busy && found.row;
    if (view && (busy || result?.changes !== view.changes)) result = null;
    const told = result ? [result.message, ...result.notes].join(" ") : row?.lands && row.needs;
    const next = found.next && h("a.button", { href: runLink(found.next.id, found.next.part), "data-key": "next", "aria-label": "Next run that needs you" }, "Next ›");
    render(
      element,
      told && h(result && !isRefusal(result) ? "p.good" : "p.problem", { role: "status", "data-key": "told", tabindex: 0 }, told),
      (row || next) && h("div.choices", { "data-key": "choices" }, row && h("span.standing", {}, verdict(row), change(row)), row && actions(row), next),
    );
  }

  function update(next) {
    const moved = view && (view.run.status !== next.run.status || (next.run.status !== "running" && view.seq !== next.seq));
    view = next;
    if (moved) found = { next: found.next };
    draw();
    if (moved) refresh();
  }

  return { element, update, close: poll(refresh, PERIOD) };
}
