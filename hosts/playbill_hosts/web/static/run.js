import { Connection, address, request, runPath } from "./api.js";
import { badge, cost, count, h, toast, whenChanged } from "./dom.js";
import { changesPane, eventsPane, stepsPane } from "./panes.js";
import { requests } from "./requests.js";
import { transcript } from "./transcript.js";
import { countdown } from "./wait.js";

const FORMATS = { html: "Web page", md: "Markdown", bundle: "Signed bundle", jsonl: "Events (JSONL)", csv: "CSV" };
const TABS = { transcript: "Transcript", steps: "Steps", changes: "Changes", events: "Events" };

function heading({ program, id, status, model, effort, usage, checks }) {
  const tokens = usage.input_tokens + usage.output_tokens;
  const facts = [id, tokens && count(tokens, "token"), cost(usage), model, effort && `${effort} effort`];
  return [
    h("h1", {}, h("span", {}, program || "agent"), badge(status)),
    h("p.facts", {}, facts.filter(Boolean).join(" · ")),
    checks.lines.map((line) => h(checks.doubted ? "p.check.warn" : "p.check.good", {}, `Check: ${line}`)),
  ];
}

function exportMenu(id) {
  const link = ([format, label]) => h("a", { href: address(runPath(id, "export"), { format }), download: true }, label);
  const links = h("div", { onclick: () => (menu.open = false) }, Object.entries(FORMATS).map(link));
  const menu = h("details.menu", {}, h("summary.button", {}, "Export"), links);
  return menu;
}

function composer(send) {
  const text = h("textarea", { rows: 1, "aria-label": "Message", oninput: fit, onkeydown });
  const cancel = h("button", { type: "button", hidden: true, onclick: () => send("cancel") }, "Cancel turn");
  const element = h("form.composer", { hidden: true, onsubmit }, text, cancel, h("button.primary", {}, "Send"));

  function fit() {
    text.rows = Math.min(text.value.split("\n").length, 8);
  }

  function onkeydown(event) {
    // A touch keyboard has no Shift-Enter, so there Enter makes a new line.
    const typing = event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches;
    if (event.key === "Enter" && !typing) onsubmit(event);
  }

  async function onsubmit(event) {
    event.preventDefault();
    const said = text.value;
    if (!said.trim()) return;
    text.value = "";
    if (!(await send("submit", { text: said }))) text.value = said + text.value;
    fit();
  }

  function update({ takes_input, in_turn }) {
    element.hidden = !takes_input;
    cancel.hidden = !in_turn;
    text.placeholder = in_turn ? "Queue…" : "Message";
  }

  return { element, update };
}

export function runPage(id, about, refreshList) {
  let view;

  async function post(path, body) {
    try {
      await request(runPath(id, path), body);
      return true;
    } catch (error) {
      toast(error.message);
      return false;
    }
  }

  const send = (kind, data = {}) => post("command", { kind, data });
  const title = h("div.title", {}, h("h1", {}, id));
  const drawTitle = whenChanged(title, heading);
  const actions = h("span.actions");
  const drawActions = whenChanged(actions, ({ running, idle, resumable }) => [
    running && idle && h("button", { onclick: () => send("shutdown") }, "End"),
    running && !idle && h("button", { onclick: () => confirm("Stop this run? It can be resumed.") && send("abort") }, "Stop"),
    resumable && h("button", { onclick: () => post("resume", {}) }, "Resume"),
  ]);
  const [talk, steps, changes, events] = [transcript(), stepsPane(), changesPane(id), eventsPane()];
  const [asked, input, wait] = [requests(send), composer(send), countdown(send)];
  const queued = h("div.queued");
  const drawQueued = whenChanged(queued, (texts) => texts.map((text) => h("p", {}, h("small", {}, "Queued"), text)));
  const unmet = h("div.unmet");
  const drawUnmet = whenChanged(unmet, (lines) => lines.map((line) => h("p", {}, h("small", {}, "Unmet"), line)));
  const banner = h("p.banner", { role: "status", hidden: true });
  const behind = h("p.banner", { hidden: true }, "Another frontend has this run. This page takes over when it leaves.");
  const scroller = h("div.scroller", {}, talk.element, changes.element, events.element);
  const tab = (name) => h(`button.for-${name}`, { role: "tab", onclick: () => choose(name) }, TABS[name]);
  const tabs = Object.fromEntries(Object.keys(TABS).map((name) => [name, tab(name)]));
  const back = !about.run && h("a.back", { href: "#/", "aria-label": "Runs" }, "‹");
  const element = h(
    "section.run",
    {},
    h("header", {}, back, title, actions, exportMenu(id)),
    h("div.tabs", { role: "tablist" }, Object.values(tabs)),
    scroller,
    steps.element,
    h("footer", {}, banner, behind, unmet, wait.element, queued, asked.element, input.element),
  );

  function choose(name) {
    element.dataset.tab = name;
    for (const [key, button] of Object.entries(tabs)) button.setAttribute("aria-selected", key === name);
    if (name === "changes" && view) changes.update(view.changed_at);
    scroller.scrollTop = name === "transcript" ? scroller.scrollHeight : 0;
  }

  function show(next) {
    const following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
    const { state, live } = next;
    const running = state.status === "running";
    if (view?.state.status !== state.status || view?.pending.length !== next.pending.length) refreshList();
    view = next;
    const { program, status, model, usage } = state;
    drawTitle({ program, id, model, effort: state.settings?.effort, usage, checks: view.checks, status: running && view.pending.length ? "waiting" : status });
    drawActions({ running: running && live, idle: view.wants_message, resumable: view.resumable && !about.run });
    drawQueued(state.queued_input);
    wait.update(view.wait, live);
    drawUnmet(view.unmet);
    talk.update(view);
    steps.update({ steps: view.steps, tasks: view.tasks });
    asked.update(view.pending);
    asked.element.inert = running && !live;
    behind.hidden = !running || live;
    input.update({ takes_input: view.takes_input && (running ? live : !about.run), in_turn: view.in_turn });
    tabs.changes.textContent = state.files_changed ? `Changes (${state.files_changed})` : "Changes";
    if (element.dataset.tab === "changes") changes.update(view.changed_at);
    if (element.dataset.tab === "transcript" && following) scroller.scrollTop = scroller.scrollHeight;
  }

  function connected(up) {
    const over = about.run && view && view.state.status !== "running";
    banner.textContent = over ? "The run has ended, and its server with it." : "Disconnected. Trying again…";
    banner.hidden = up;
    if (over && !up) connection.close();
  }

  choose("transcript");
  const error = ({ message }) => toast(message);
  const connection = new Connection(id, { view: show, event: events.add, error, connected });

  function close() {
    wait.update(null);
    connection.close();
  }

  return { element, close };
}
