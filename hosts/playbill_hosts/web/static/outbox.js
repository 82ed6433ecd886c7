// Every command goes through here, and is shown as sending, taken or failed. Each has a key by which
// the server knows it, so sending it again is safe. One that is not yet taken outlives a reload.

import { request, runLink } from "./api.js";
import { button, h, render } from "./dom.js";
import { keep, namesUnder, recall } from "./kept.js";
import { mark } from "./words.js";

const SHOWN_TAKEN = 4000;
const STATES = { sending: ["running", "Sending"], taken: ["ok", "Taken"], failed: ["failed", "Failed"] };

export const outbox = h("div.outbox", { role: "status", "aria-label": "Commands" });
const commands = new Map();
let place = {};

for (const name of namesUnder("outbox/")) {
  const command = { ...recall(name), state: "failed", problem: "The page was left before the server took it." };
  commands.set(command.key, command);
}

export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

// `run` is the run in view, and `edit` puts a message back in its box.
export function showOutboxFor(run, edit) {
  place = { run, edit };
  draw();
  return outbox;
}

function draw() {
  const shown = [...commands.values()].filter(({ state, run }) => state !== "taken" || run === place.run);
  render(outbox, shown.map(line));
}

function line(command) {
  const [status, word] = STATES[command.state];
  const { run, text, problem } = command;
  const edit = () => (place.edit(text), drop(command));
  return h(
    `div.command.${command.state}`,
    { "data-key": command.key },
    h("p", {}, mark(status), h("b", {}, word), h("span.what", {}, command.label), run && run !== place.run && h("a", { href: runLink(run) }, run)),
    command.state === "failed" && [
      h("p.problem", {}, problem),
      h(
        "div.choices",
        {},
        button("Dismiss", () => drop(command)),
        text && run === place.run && button("Edit", edit),
        button("Send again", () => attempt(command)),
      ),
    ],
  );
}

function drop({ key }) {
  commands.delete(key);
  keep(`outbox/${key}`, null);
  draw();
}

async function attempt(command) {
  if (command.state === "sending") return null;
  const { key, path, body, secret, patience } = command;
  if (!secret) keep(`outbox/${key}`, command);
  command.state = "sending";
  draw();
  try {
    const result = await request(path, { body, headers: { "Idempotency-Key": key }, patience });
    Object.assign(command, { state: "taken", body: null });
    keep(`outbox/${key}`, null);
    setTimeout(() => drop(command), SHOWN_TAKEN);
    command.taken?.(result);
    return result;
  } catch (error) {
    Object.assign(command, { state: "failed", problem: error.message });
    if (error.status && (await command.refused?.(error))) drop(command);
    return null;
  } finally {
    draw();
  }
}

// Gives the server's answer, or null if the command failed. A command has a `label`, a `path` and a
// `body`. It may have a `run`; the `text` of a message; a `topic`, on which it replaces an earlier
// one; `secret`; `taken`; and `refused`, which gives true if it has told the person itself.
export async function send(order) {
  const rivals = [...commands.values()].filter(({ topic, run }) => topic && topic === order.topic && run === order.run);
  if (rivals.some(({ state }) => state === "sending")) return null;
  for (const each of commands.values()) if (rivals.includes(each) || each.state === "taken") drop(each);
  const command = { ...order, key: newKey() };
  commands.set(command.key, command);
  return attempt(command);
}
