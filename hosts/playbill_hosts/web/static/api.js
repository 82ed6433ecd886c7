// Addresses are relative to the page, so that a proxy may serve it under any path.

const token = new URLSearchParams(location.search).get("token") ?? "";

export function address(path, query = {}) {
  const url = new URL(path, location.href);
  url.search = new URLSearchParams({ ...query, token });
  return url;
}

export const runPath = (id, rest) => `runs/${encodeURIComponent(id)}/${rest}`;

export async function request(path, body) {
  const options = body === undefined ? {} : { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(address(path), options).catch(() => {
    throw new Error("Playbill cannot be reached.");
  });
  const data = await response.json().catch(() => null);
  if (!response.ok) throw new Error(data?.data?.message ?? `The server answered ${response.status}.`);
  return data;
}

const PROTOCOL = 1;

// Follows one run. After a break it asks for what came after the last event that it saw.
export class Connection {
  #socket;
  #after;
  #delay = 250;
  #timer;
  #closed = false;

  constructor(id, on) {
    this.id = id;
    this.on = on;
    this.#open();
  }

  #open() {
    const url = address(runPath(this.id, "ws"), { view: 1, ...(this.#after == null ? {} : { after: this.#after }) });
    url.protocol = url.protocol.replace("http", "ws");
    this.#socket = new WebSocket(url);
    this.#socket.onmessage = ({ data }) => this.#closed || this.#receive(JSON.parse(data));
    this.#socket.onclose = ({ code }) => {
      if (this.#closed) return;
      this.on.connected(false);
      if (code === 1008) return;
      this.#timer = setTimeout(() => this.#open(), this.#delay);
      this.#delay = Math.min(this.#delay * 2, 5000);
    };
  }

  #receive({ kind, data }) {
    if (kind === "ready" && data.protocol !== PROTOCOL) {
      this.close();
      return this.on.error({ message: `Protocol version ${data.protocol} is not supported. Reload the page.` });
    }
    if (kind === "snapshot") {
      this.#after ??= data.seq;
      this.#delay = 250;
      this.on.connected(true);
    }
    if (kind === "event") this.#after = data.seq;
    this.on[kind]?.(data);
  }

  close() {
    this.#closed = true;
    clearTimeout(this.#timer);
    this.#socket.close();
  }
}
