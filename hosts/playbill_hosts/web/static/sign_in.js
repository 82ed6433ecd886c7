// The token is traded once for a key of this browser's own, which a person can revoke.

import { probe, request } from "./api.js";
import { back, button, field, h, heading, render } from "./dom.js";
import { keep, namesUnder, recall } from "./kept.js";
import { ago, joined } from "./words.js";

function browserName() {
  const first = (...names) => names.find((name) => navigator.userAgent.includes(name));
  const browser = first("Firefox", "Edg", "Chrome", "Safari")?.replace("Edg", "Edge") ?? "A browser";
  const system = first("iPhone", "iPad", "Android", "Windows", "Mac", "Linux");
  return system ? `${browser} on ${system}` : browser;
}

async function trade(token) {
  const headers = { "Playbill-Key": encodeURIComponent(token) };
  keep("key", (await request("page/sign-ins", { body: { name: browserName() }, headers })).key);
}

// Gives what the server says of itself. Throws if this browser is not let in.
export async function enter() {
  const token = new URLSearchParams(location.search).get("token");
  if (token !== null) history.replaceState(null, "", location.pathname + location.hash);
  const about = () => request("page/about");
  if (!token) return about();
  return (recall("key") && (await probe())) || trade(token).then(about);
}

export function signInPage(error) {
  const given = h("input", { type: "password", required: true, autocomplete: "off" });
  const problem = h("p.problem", { role: "alert" });

  async function onsubmit(event) {
    event.preventDefault();
    try {
      await trade(given.value.match(/token=([\w-]+)/)?.[1] ?? given.value.trim());
      location.reload();
    } catch (error) {
      problem.textContent = error.status === 401 ? "That is not this server's token. Each start makes a new one." : error.message;
    }
  }

  if (error && error.status !== 401) {
    return { element: h("section.sheet", {}, heading("Playbill cannot open"), h("p.problem", {}, error.message), button("Try again", () => location.reload(), "primary")) };
  }
  const why = recall("key") ? "This browser's sign-in was revoked, or has lapsed." : "This browser is not signed in.";
  const how = h("p", {}, why, " Open the address that ", h("code", {}, "playbill serve"), " printed, or paste it here.");
  const form = [heading("Sign in"), how, field("Address or token", given), problem, h("button.primary", {}, "Sign in")];
  return { title: "Sign in", element: h("form.sheet", { onsubmit }, form) };
}

export function signInsPage() {
  const rows = h("ul.sign-ins");
  const problem = h("p.problem", { role: "alert" });
  const complain = (error) => (problem.textContent = error.message);

  async function revoke({ id, own }) {
    await request(`page/sign-ins/${id}/revoke`, { body: {} });
    if (!own) return load().then(() => title.focus());
    for (const name of namesUnder("")) keep(name, null);
    location.reload();
  }

  const row = (each) =>
    h(
      "li",
      { "data-key": each.id },
      h("div", {}, h("b", {}, each.name), h("p.facts", {}, joined(each.own && "this browser", `signed in ${ago(each.since * 1000)}`, `used ${ago(each.used * 1000)}`))),
      button(each.own ? "Sign out" : "Revoke", () => confirm(`Sign ${each.own ? "this browser" : each.name} out?`) && revoke(each).catch(complain)),
    );
  const load = () => request("page/sign-ins").then((all) => render(rows, all.map(row)), complain);

  load();
  const title = heading("Sign-ins");
  const about = h("p", {}, "Each of these browsers can run commands as you, until it is revoked or goes unused for 30 days.");
  return { title: "Sign-ins", element: h("section.sheet", {}, h("header", {}, back(), title), about, rows, problem) };
}
