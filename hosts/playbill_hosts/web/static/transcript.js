// A window on a run's transcript: the entries that began past the event `after`, up to `upto`.
// It takes in more at the end that the reader nears, and lets go at the other, so memory stays flat.

import { pagePath, request } from "./api.js";
import { arrange, button, h, morph, render } from "./dom.js";
import { drawEntry, speakerOf } from "./entries.js";
import { readersPlace } from "./place.js";

const HELD = 500;
const NEAR = 400;
const LEAD = 60;
const LONGEST_OUTPUT = 200_000;

// Only the end of a running command's output is sent. Joined to what is shown, no line moves.
function grown(shown, end) {
  const whole = shown.slice(0, shown.lastIndexOf("\n") + 1);
  if (end.startsWith(whole) || whole.length > LONGEST_OUTPUT) return end;
  const seam = whole.slice(-200);
  const at = end.lastIndexOf(seam);
  return whole + (at < 0 ? `[…]\n${end}` : end.slice(at + seam.length));
}

export function transcript(id) {
  let entries = [];
  let [after, upto] = [Infinity, Infinity];
  let view = { seq: -1, open: [] };
  let [loading, problem, sought] = [null, "", ""];
  let latest = new Map();
  const drawn = new Map();
  const list = h("div.transcript", { role: "log", "aria-label": "Entries" });
  const [above, below, jump] = [h("div.choices.edge"), h("div.choices.edge"), h("div.jump")];
  const element = h("div.pane.talk", {}, above, list, below, jump);
  const place = readersPlace(element, list, { endIsLatest: () => upto === Infinity, moved });

  function draw(entry, speaker) {
    const old = drawn.get(entry.key);
    const unfolded = Boolean(old?.node.querySelector("details")?.open);
    if (old?.entry === entry && old.speaker === speaker && old.unfolded === unfolded) return old.node;
    const growing = unfolded && entry.status === "running";
    const output = growing ? grown(old.output, entry.output) : entry.output;
    const ontoggle = () => draw(drawn.get(entry.key)?.entry ?? entry, speaker);
    const fresh = drawEntry({ ...entry, output }, { speaker, unfolded, ontoggle });
    fresh.classList.toggle("sought", entry.key === sought);
    const box = old?.node.querySelector("pre.output");
    const atEnd = box?.scrollTop > 0 && box.scrollHeight - box.scrollTop - box.clientHeight < 4;
    const node = old ? morph(old.node, fresh) : fresh;
    if (atEnd) box.scrollTop = box.scrollHeight;
    drawn.set(entry.key, { entry, speaker, unfolded, node, output: unfolded ? output : "" });
    return node;
  }

  function redraw(change) {
    place.through(() => {
      change();
      const keys = new Set(entries.map(({ key }) => key));
      for (const key of drawn.keys()) if (!keys.has(key)) drawn.delete(key);
      arrange(list, entries.map((entry, at) => draw(entry, speakerOf(entry, entries[at - 1]))));
      render(above, after > 0 && [button("Go to the start", toStart), button("Earlier entries", earlier)]);
      render(below, upto < Infinity && button("Later entries", later));
    });
  }

  function moved() {
    render(jump, problem && h("p.problem", {}, problem), !place.follows() && button("Go to the latest", toLatest));
    if (problem || place.follows()) return;
    // At the very top the reader gets the buttons, one of which skips all that is between.
    if (after > 0 && element.scrollTop > 0 && element.scrollTop < NEAR) earlier();
    else if (upto < Infinity && element.scrollHeight - element.scrollTop - element.clientHeight < NEAR) later();
  }

  function lay(from, to, stretch) {
    entries = [...entries.filter(({ seq }) => seq <= from), ...stretch, ...entries.filter(({ seq }) => seq > to)];
  }

  function joinLatest() {
    lay(view.after, Infinity, view.keys.map((key) => latest.get(key)));
    [after, upto] = [Math.min(after, view.after), Infinity];
  }

  function dropEarliest() {
    if (entries.length <= HELD) return;
    after = Math.min(entries.at(-HELD - 1).seq, entries.at(-1).seq - 1);
    entries = entries.filter(({ seq }) => seq > after);
  }

  function dropLatest() {
    if (entries.length <= HELD) return;
    upto = entries[HELD - 1].seq;
    entries = entries.filter(({ seq }) => seq <= upto);
  }

  async function load(query, use) {
    const ticket = (loading = {});
    const stretch = await request(pagePath(id, "entries"), { query }).catch((error) => error);
    if (ticket !== loading) return;
    problem = stretch instanceof Error ? stretch.message : "";
    redraw(() => problem || use(stretch));
    loading = null;
  }

  function earlier() {
    if (loading) return;
    load({ upto: after }, (stretch) => {
      if (stretch.upto !== after) return;
      lay(stretch.after, after, stretch.entries);
      after = stretch.after;
      dropLatest();
    });
  }

  function extend(stretch) {
    lay(stretch.after, Infinity, stretch.entries);
    upto = stretch.upto;
    if (upto >= view.after) joinLatest();
  }

  function later() {
    if (!loading) load({ after: upto }, (stretch) => (extend(stretch), dropEarliest()));
  }

  async function toStart() {
    await load({ after: 0 }, (stretch) => ((after = 0), extend(stretch), dropLatest()));
    place.go(false);
    element.focus();
  }

  async function toEvent(seq) {
    const found = await request(pagePath(id, "entry"), { query: { seq } }).catch((error) => error);
    if (found instanceof Error) return (problem = found.message), moved();
    sought = found.key;
    drawn.delete(sought);
    await load({ after: Math.max(found.seq - LEAD, 0) }, (stretch) => (([entries, after] = [[], stretch.after]), extend(stretch), dropLatest()));
    place.go(false);
    const node = drawn.get(sought)?.node;
    node?.querySelector("details")?.toggleAttribute("open", true);
    node?.scrollIntoView({ block: "center" });
  }

  function toLatest() {
    [loading, problem] = [null, ""];
    if (upto < Infinity) redraw(() => (([entries, after] = [[], Infinity]), joinLatest()));
    place.go(true);
    if (jump.contains(document.activeElement) || document.activeElement === document.body) element.focus();
  }

  function replace(changed) {
    const byKey = new Map(changed.map((entry) => [entry.key, entry]));
    entries = entries.map((entry) => byKey.get(entry.key) ?? entry);
  }

  // A view lists the keys of the latest entries, and carries only the entries that changed.
  function update(next) {
    const before = view;
    const known = new Map([...latest, ...next.entries.map((entry) => [entry.key, entry])]);
    [view, latest] = [next, new Map(next.keys.map((key) => [key, known.get(key)]))];
    redraw(() => {
      replace(next.entries);
      if (upto < Infinity) return;
      const missed = next.after > before.seq;
      if (missed && !place.follows()) return (upto = before.seq);
      if (missed) [entries, after] = [[], Infinity];
      joinLatest();
      (place.follows() ? dropEarliest : dropLatest)();
    });
    // One that was long under way has ended out of the view's reach.
    const ended = before.open.filter((key) => drawn.has(key) && !latest.has(key) && !next.open.includes(key));
    for (const seq of new Set(ended.map((key) => drawn.get(key).entry.seq))) {
      const query = { after: seq - 1, upto: seq };
      request(pagePath(id, "entries"), { query }).then((stretch) => redraw(() => replace(stretch.entries)), () => {});
    }
  }

  return { element, update, toLatest, toEvent, close: place.close };
}
