// The cards of a run's open requests. One stays as it is while it is open, with what was typed in it.

import { pagePath, request as ask, runPath } from "./api.js";
import { card, isSecret } from "./card.js";
import { arrange, button, h, render } from "./dom.js";
import { keep, keepDraft, namesUnder } from "./kept.js";
import { send } from "./outbox.js";

// For so long after the cards have moved, or one was answered, no tap answers any.
const SETTLING = 800;

// `linked` is the request that the address names. `leave` puts the focus somewhere else.
export function requests(id, { linked, alone, leave }) {
  const [remark, cards] = [h("div.remark", { role: "status" }), h("div.cards")];
  const element = h("div.requests", {}, remark, cards);
  const open = new Map();
  let [settling, steers, first] = [null, true, true];

  function arm() {
    for (const { node, answered } of open.values()) {
      for (const each of node.querySelectorAll(".answers")) each.setAttribute("aria-disabled", Boolean(settling || answered || !steers));
    }
  }

  function disarm() {
    clearTimeout(settling);
    settling = setTimeout(() => ((settling = null), arm()), SETTLING);
    arm();
  }

  const tell = (words) => render(remark, words && h("p.banner", {}, h("span", {}, words), button("Dismiss", () => (tell(""), leave()))));
  const fateOf = (request, after = 0) => ask(pagePath(id, `requests/${encodeURIComponent(request)}`), { query: { after } }).catch(() => "");

  function actions(held) {
    const { request } = held;

    // Someone else may have been quicker, which is no failure to try again after.
    async function refused({ message }) {
      if (message.startsWith("That is logged")) return false;
      const fate = await fateOf(request.id, request.seq);
      if (!fate.settled) return false;
      tell(fate.words);
      return true;
    }

    async function order(label, path, body) {
      if (settling) return disarm();
      if (held.answered || !steers) return;
      held.answered = true;
      disarm();
      tell("");
      const about = `${label}: ${request.questions[0].prompt}`;
      held.answered = Boolean(await send({ run: id, label: about, path, body, topic: request.id, secret: isSecret(request), refused }));
      arm();
    }

    const command = (label, kind, data) => order(label, runPath(id, "command"), { kind, data });
    return {
      reply: (label, data) => command(label, "reply", { id: request.id, ...data }),
      stop: () => command("Stop", "abort", {}),
      raise: (limit) => order("Raise", pagePath(id, "budget"), { id: request.id, limit }),
      resume: () => order("Try again", runPath(id, "resume"), {}),
      takeOver: () => order("Take over", pagePath(id, "take-over"), {}),
    };
  }

  function drop(held) {
    open.delete(held.request.id);
    held.node.dialog?.close();
    if (!held.answered) fateOf(held.request.id, held.request.seq).then(({ words }) => tell(words));
  }

  function update({ pending, cards: fresh, run, standing, exact }) {
    if (!exact) return;
    const before = [...cards.children];
    const focused = cards.contains(document.activeElement) || before.some((node) => node.dialog?.open);
    const running = run.status === "running";
    const how = { running, alone, elsewhere: running && standing === "elsewhere" };
    const draft = (name) => `answer/${id}/${name}`;
    steers = standing !== "behind";
    for (const held of open.values()) if (!pending.includes(held.request.id)) drop(held);
    for (const name of namesUnder(draft(""))) if (!pending.some((each) => name === draft(each))) keep(name, null);
    for (const request of fresh) if (!open.has(request.id)) open.set(request.id, { request });
    for (const held of open.values()) {
      const { request } = held;
      const form = request.kind === "budget" ? running : isSecret(request) && how.elsewhere;
      if (held.node && (held.form === form || held.answered)) continue;
      Object.assign(held, { form, node: card(request, actions(held), how) });
      keepDraft(held.node, draft(request.id));
    }
    const nodes = [...open.values()].map(({ node }) => node);
    if (nodes.length === before.length && nodes.every((node, at) => node === before[at]) && !first) return arm();
    arrange(cards, nodes);
    disarm();
    // The focus goes to a card and never to its button, so that no key can answer what is unread.
    const resting = document.activeElement.matches("body, h1");
    if (focused && resting && !nodes.length) leave();
    else if (resting) (open.get(linked)?.node ?? nodes[0])?.focus();
    if (first && linked && !open.has(linked)) fateOf(linked).then(({ words }) => tell(words));
    first = false;
  }

  return { element, update, close: () => open.forEach(({ node }) => node.dialog?.close()) };
}
