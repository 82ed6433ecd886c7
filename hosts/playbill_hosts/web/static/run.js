// A run's page. It joins the parts, and hands each the views that the server sends.

import { activity } from "./activity.js";
import { follow, pagePath, probe, runLink, runPath } from "./api.js";
import { lineComments } from "./comments.js";
import { completion } from "./completion.js";
import { arrange, back, h, heading, render, textBox } from "./dom.js";
import { runHeader } from "./header.js";
import { keep, recall } from "./kept.js";
import { send, showOutboxFor } from "./outbox.js";
import { changesPane, eventsPane, stepsPane } from "./panes.js";
import { requests } from "./requests.js";
import { reviewBar } from "./review.js";
import { transcript } from "./transcript.js";

const TABS = { transcript: "Transcript", steps: "Steps", changes: "Changes", events: "Events" };
const MODES = { default: "Default", "accept-edits": "Accept edits", plan: "Plan" };

function composer(id, say, changeMode) {
  const save = () => (keep(`message/${id}`, text.value), text.fit());
  const text = textBox({ "aria-label": "Message", placeholder: "Message", oninput: save }, () => element.requestSubmit());
  const choices = completion(text, pagePath(id, "commands"));
  const mode = h("select", { "aria-label": "Mode", onchange }, Object.entries(MODES).map(([value, title]) => h("option", { value }, title)));
  const element = h("form.composer", { hidden: true, onsubmit }, choices.element, text, h("button.primary", {}, "Send"), mode);

  // The choice shows the run's own mode, so one that is refused goes back.
  const showMode = (name) => (mode.value = element.dataset.mode = name);
  async function onchange() {
    if (!(await changeMode(mode.value))) showMode(element.dataset.mode);
  }

  function write(words) {
    text.value = words;
    save();
    choices.update();
  }

  function onsubmit(event) {
    event.preventDefault();
    if (!text.value.trim()) return;
    say(text.value);
    write("");
  }

  write(recall(`message/${id}`) ?? "");
  return { element, text, showMode, edit: (words) => (write([words, text.value].filter(Boolean).join("\n")), text.focus()) };
}

function tabList(panes, chosen) {
  const tabs = {};
  for (const [name, { element }] of Object.entries(panes)) {
    tabs[name] = h(`button.for-${name}`, { role: "tab", id: `tab-${name}`, "aria-controls": `pane-${name}`, onclick: () => chosen(name) }, TABS[name]);
    Object.assign(element, { id: `pane-${name}`, role: "tabpanel", tabIndex: 0, ariaLabel: TABS[name] });
  }

  function onkeydown({ key, target }) {
    const shown = Object.values(tabs).filter((tab) => tab.offsetParent);
    const step = { ArrowRight: 1, ArrowLeft: -1 }[key];
    const next = step && shown.at((shown.indexOf(target) + step) % shown.length);
    if (next) next.focus(), next.click();
  }

  function select(chosenName) {
    for (const [name, tab] of Object.entries(tabs)) Object.assign(tab, { ariaSelected: name === chosenName, tabIndex: name === chosenName ? 0 : -1 });
  }

  return { element: h("div.tabs", { role: "tablist", onkeydown }, Object.values(tabs)), tabs, select };
}

// `part` and `detail` come from the address: a tab, `at/SEQ`, `requests/ID` or `export/FORMAT`.
export function runPage(id, [part, detail], { alone, list }) {
  let view, tab;
  let heard = false;
  const order = (label, path, body, more) => send({ run: id, label, path: runPath(id, path), body, ...more });
  const command = (label, kind, data = {}) => order(label, "command", { kind, data }, { topic: label });
  const say = (text) => (panes.transcript.toLatest(), order(text, "command", { kind: "submit", data: { text, strict: true } }, { text }));
  const changeMode = (name) => command(`Mode: ${MODES[name]}`, "submit", { text: `/mode ${name}` });
  const act = {
    end: () => command("End", "shutdown"),
    stop: () => command("Stop", "abort"),
    cancel: () => command("Cancel turn", "cancel"),
    retry: () => command("Try now", "submit", { text: "/retry" }),
    resume: () => order("Resume", "resume", {}, { topic: "Resume" }),
  };
  const [header, doing, input, comments] = [runHeader(id, { alone, act }), activity(act), composer(id, say, changeMode), lineComments(id, say)];
  const panes = { transcript: transcript(id), steps: stepsPane(), changes: changesPane(id, comments), events: eventsPane(id) };
  const bar = tabList(panes, (name) => (choose(name), history.replaceState(null, "", runLink(id, name))));
  const asked = requests(id, { alone, linked: part === "requests" && detail, leave: () => header.title.focus() });
  const review = !alone && reviewBar(id, { unsent: comments.unsent, changed: list.refresh });
  const banners = h("div.banners", { role: "status" });
  const footer = h("footer", {}, banners, showOutboxFor(id, input.edit), doing.element, review.element, asked.element, input.element);
  // What needs the person comes before the panes, so that Tab reaches it first.
  const element = h("section.run", {}, header.element, footer, bar.element, Object.values(panes).map((pane) => pane.element));
  element.addEventListener("click", ({ target }) => header.menu.contains(target) || (header.menu.open = false));
  const banner = (...texts) => render(banners, texts.map((text) => text && h("p.banner", {}, text)));
  const over = () => alone && view && view.run.status !== "running";

  function choose(name) {
    element.dataset.tab = tab = name;
    bar.select(name);
    if (view && ["changes", "events"].includes(name)) panes[name].update(view);
  }

  function show(next) {
    const { run, standing, pending } = next;
    // `last`, or the start of an id, may mean another run by the time that a command is sent.
    if (run.id !== id) return location.replace(runLink(run.id, [part, detail].filter(Boolean).join("/")));
    if (view && (view.run.status !== run.status || view.pending.length !== pending.length || view.idle !== next.idle)) list?.refresh();
    if (!view && part === "at") panes.transcript.toEvent(detail);
    view = next;
    document.title = `${pending.length ? "? " : ""}${run.title} · Playbill`;
    const takesInput = view.takes_input && standing !== "behind" && !over();
    input.element.hidden = !takesInput;
    input.showMode(view.mode);
    input.text.placeholder = view.interruptible ? "Queue…" : "Message";
    comments.allow(takesInput);
    bar.tabs.changes.textContent = run.files_changed ? `Changes (${run.files_changed})` : "Changes";
    banner(
      view.damage,
      standing === "behind" && "Another frontend has this run. This page takes over when it leaves.",
      run.status === "crashed" && `The process that ran this has gone. ${pending.length ? "An answer, or Resume," : "Resume"} goes on with the run.`,
    );
    for (const each of [header, doing, review, asked, panes.steps, panes.transcript]) each.update?.(view);
    choose(tab);
  }

  function problem({ problem: words, missing }) {
    heard = true;
    if (!missing) return banner(words);
    const way = !alone && h("a", { href: "#/" }, "See the runs.");
    element.className = "sheet";
    arrange(element, h("header", {}, !alone && back(), heading("No such run")), h("p", {}, words.replace(/ `playbill runs`.*/, ""), " ", way));
    element.querySelector("h1").focus();
  }

  async function broken() {
    if (over()) return stop(), banner("The run has ended, and its server with it.");
    if ((await probe()) && !view && !heard) banner("The server answers, but not over a WebSocket. If it is behind a proxy, that must pass WebSockets on.");
  }

  choose(Object.hasOwn(TABS, part) ? part : "transcript");
  if (part === "export") header.save(detail), history.replaceState(null, "", runLink(id));
  const stop = follow(id, { view: show, problem, broken });
  return { title: id, element, over, close: () => [stop, doing.close, review.close, asked.close, panes.transcript.close].forEach((close) => close?.()) };
}
