// What the screen shows, folded from frames. No I/O here.

export const empty = {
  run: "",
  status: "connecting",
  live: false,
  lines: [], // Finished lines, which only grow.
  streams: {}, // The replies that are still arriving, by actor.
  inputs: {},
  requests: [],
};

// Text from a model or a tool must not steer the terminal.
export const printable = (text) =>
  String(text)
    .replace(/\x1b\[[0-9;]*m/g, "")
    .replace(/[\x00-\x08\x0b-\x1f\x7f-\x9f]/g, "");

function say(session, tone, text) {
  if (!text) return session;
  return { ...session, lines: [...session.lines, { tone, text: printable(text) }] };
}

const without = (object, key) => Object.fromEntries(Object.entries(object).filter(([k]) => k !== key));
const subject = (args) => args.command ?? args.path ?? args.pattern ?? "";

function settle(session, id) {
  return { ...session, requests: session.requests.filter((request) => request.id !== id) };
}

function endStream(session, actor, text = session.streams[actor]) {
  return say({ ...session, streams: without(session.streams, actor) }, "agent", text);
}

function foldEvent(session, { actor, type, data }) {
  switch (type) {
    case "input.received":
      return { ...session, inputs: { ...session.inputs, [data.id]: data.text } };
    case "input.taken":
      return say({ ...session, inputs: without(session.inputs, data.id) }, "you", session.inputs[data.id]);
    case "agent.prompted":
      return say(session, "you", data.text);
    case "model.streamed":
      return { ...session, streams: { ...session.streams, [actor]: (session.streams[actor] ?? "") + data.text } };
    case "model.replied":
      return endStream(session, actor, data.message.text);
    case "model.failed":
      return say(endStream(session, actor), "error", data.kind === "cancelled" ? "" : data.message);
    case "tool.started":
      return say(session, "tool", `${data.name} ${subject(data.arguments)}`);
    case "tool.finished":
    case "tool.refused":
      return data.status === "ok" ? session : say(session, "error", `${data.name}: ${data.status}`);
    case "turn.finished":
      return say(endStream(session, actor), "note", data.status === "success" ? "" : `Turn ${data.status}.`);
    case "run.noted":
      return say(session, "note", data.text);
    case "request.answered":
    case "request.closed":
      return settle(session, data.id);
    case "run.finished":
      return say({ ...session, status: data.outcome, requests: [] }, "note", `Run ended: ${data.outcome}.`);
    default:
      return session;
  }
}

function foldSnapshot(session, { state, transcript, pending, live }) {
  let next = { ...session, run: state.id, status: state.status, live, requests: live ? pending : [] };
  // A later snapshot marks a takeover; its transcript is on the screen already.
  for (const entry of session.run ? [] : transcript) {
    if (entry.kind === "user") next = say(next, "you", entry.text);
    if (entry.kind === "assistant") next = say(next, "agent", entry.text);
    if (entry.kind === "tool") next = say(next, "tool", `${entry.name} ${subject(entry.arguments)}`);
  }
  return next;
}

export function fold(session, { kind, data }) {
  switch (kind) {
    case "ready":
      if (data.protocol !== 1) throw new Error(`Protocol version ${data.protocol} is not supported; this client speaks 1.`);
      return session;
    case "snapshot":
      return foldSnapshot(session, data);
    case "event":
      return foldEvent(session, data);
    case "request":
      if (session.requests.some((request) => request.id === data.id)) return session;
      return { ...session, requests: [...session.requests, data] };
    case "error":
      return say(session, "error", data.message);
    default:
      return session;
  }
}

// The value that typed text stands for, or undefined if it is no answer to this question.
export function answerTo(question, text) {
  const pick = (word) => question.options.find((option) => option === word) ?? question.options[Number(word) - 1];
  if (!text) return question.default ?? undefined;
  if (question.kind === "confirm") return { y: true, yes: true, n: false, no: false }[text.toLowerCase()];
  if (question.kind === "single") return pick(text);
  if (question.kind !== "multi") return text;
  const picked = text.split(",").map((word) => pick(word.trim()));
  return picked.includes(undefined) ? undefined : picked;
}
