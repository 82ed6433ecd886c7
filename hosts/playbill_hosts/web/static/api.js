// Addresses are relative to the page, so that a proxy may serve it under any path. None holds a key.

import { recall } from "./kept.js";

const PATIENCE = 60_000;
const ASLEEP = 20_000;

// Tells of "down", "up" and "refused".
export const server = new EventTarget();
const tell = (news) => server.dispatchEvent(new Event(news));

export class Failure extends Error {
  // With no status there was no answer, so the request may or may not have arrived.
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

export const runPath = (id, rest) => `runs/${encodeURIComponent(id)}/${rest}`;
export const pagePath = (id, rest) => `page/${runPath(id, rest)}`;
export const runLink = (id, rest) => `#/runs/${encodeURIComponent(id)}${rest ? `/${rest}` : ""}`;
export const batchLink = (name) => `#/batches/${encodeURIComponent(name)}`;

export async function respond(path, { query = {}, body, headers = {}, patience = PATIENCE } = {}) {
  const url = new URL(path, location.href);
  url.search = new URLSearchParams(query);
  const response = await fetch(url, {
    headers: { "Playbill-Key": recall("key") ?? "", ...headers },
    signal: AbortSignal.timeout(patience),
    ...(body && { method: "POST", body: JSON.stringify(body) }),
  }).catch((error) => error);
  if (response.name === "TimeoutError" && body) throw new Failure("The server has not answered yet.");
  // These statuses come from a proxy that cannot reach it.
  if (response instanceof Error || [502, 503, 504].includes(response.status)) {
    tell("down");
    throw new Failure("The server cannot be reached.");
  }
  tell(response.status === 401 ? "refused" : "up");
  if (response.ok) return response;
  const frame = await response.json().catch(() => null);
  throw new Failure(frame?.data?.message ?? `The server answered ${response.status}.`, response.status);
}

export async function request(path, options) {
  return (await respond(path, options)).json().catch(() => {
    throw new Failure("The server's answer was cut short.");
  });
}

export const probe = () => request("page/about", { patience: 10_000 }).catch(() => null);

// Calls `work` now and then every so often, while the page is in view and the last call is done.
export function poll(work, period) {
  let busy = false;
  async function turn() {
    if (busy || document.hidden) return;
    busy = true;
    await work().finally(() => (busy = false));
  }
  const timer = setInterval(turn, period);
  work();
  return () => clearInterval(timer);
}

// Follows one run's views, across breaks. Each new socket starts with a whole view.
export function follow(id, on) {
  let socket, timer, hiddenAt;
  let delay = 250;

  function open() {
    const url = new URL(pagePath(id, "view"), location.href);
    url.protocol = url.protocol.replace("http", "ws");
    socket = new WebSocket(url, ["playbill", `key.${recall("key")}`]);
    socket.onmessage = ({ data }) => {
      const view = JSON.parse(data);
      if (view.missing) stop();
      if (view.problem) return on.problem(view);
      delay = 250;
      on.view(view);
    };
    socket.onclose = () => {
      timer = setTimeout(open, delay);
      delay = Math.min(delay * 2, 4000);
      on.broken();
    };
  }

  function close() {
    clearTimeout(timer);
    socket.onmessage = socket.onclose = null;
    socket.close();
  }

  // A phone that has slept may not know that its socket is dead.
  function wake() {
    if (document.hidden) hiddenAt = Date.now();
    else if (Date.now() - hiddenAt > ASLEEP) close(), open();
  }

  function stop() {
    document.removeEventListener("visibilitychange", wake);
    close();
  }

  document.addEventListener("visibilitychange", wake);
  open();
  return stop;
}
