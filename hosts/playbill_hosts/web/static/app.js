import { probe, server } from "./api.js";
import { arrange, back, button, h, heading, render } from "./dom.js";
import { batchPage } from "./batch.js";
import { historyPage } from "./history.js";
import { runList } from "./list.js";
import { runPage } from "./run.js";
import { enter, signInPage, signInsPage } from "./sign_in.js";
import { startPage } from "./start.js";
import { submitPage } from "./submit.js";
import { marks } from "./words.js";

const PAGES = new Map(Object.entries({ "sign-ins": signInsPage, submit: submitPage }));
const [main, nav, trouble, skip] = ["main", "runs", "trouble", "skip"].map((id) => document.getElementById(id));
let about, list, page, retrying;

function show(next, kind) {
  page = next;
  document.body.dataset.page = kind;
  document.title = next.title ? `${next.title} · Playbill` : "Playbill";
  arrange(main, next.element);
}

function focusPage() {
  const title = main.querySelector("h1");
  (title.offsetParent ? title : (nav.querySelector(".row.last") ?? nav.querySelector("a"))).focus();
}

function lostPage() {
  const header = h("header", {}, back(), heading("No such page"));
  return { element: h("section.sheet", {}, header, h("p", {}, "This address is not one of Playbill's. ", h("a", { href: "#/" }, "See the runs."))) };
}

function partsOf(hash) {
  try {
    return hash.replace(/^#\/?/, "").split("/").map(decodeURIComponent);
  } catch {
    return ["lost"];
  }
}

function route() {
  let [kind, name, ...rest] = partsOf(location.hash);
  if (about.run && kind !== "runs") [kind, name] = ["runs", about.run];
  page?.close?.();
  if (kind === "runs" && name) show(runPage(name, rest, { alone: Boolean(about.run), list }), "run");
  else if (kind === "" || kind === "new") show(startPage(), kind || "list");
  else if (kind === "batches" && name) show(batchPage(name), "other");
  else if (kind === "search" || kind === "blame") show(historyPage(kind, name), "other");
  else show((PAGES.get(kind) ?? lostPage)(), "other");
  list?.select(kind === "runs" ? name : "");
}

function onRoute() {
  route();
  focusPage();
}

function down() {
  if (retrying || page?.over?.()) return;
  const advice = about?.run
    ? ["The run's process has gone. ", h("code", {}, "playbill serve"), " shows what became of it."]
    : ["If it has stopped, start it again with ", h("code", {}, "playbill serve"), "."];
  const since = new Date().toLocaleTimeString(undefined, { timeStyle: "short" });
  const words = h("p", {}, h("b", {}, `No answer from the server since ${since}.`), " What you see may be out of date. ", advice);
  render(trouble, words, button("Try now", probe));
  document.body.classList.add("stale");
  retrying = setInterval(probe, 2000);
}

function up() {
  retrying = clearInterval(retrying);
  render(trouble);
  document.body.classList.remove("stale");
}

function shutOut(error) {
  if (document.body.dataset.page === "out") return;
  up();
  removeEventListener("hashchange", onRoute);
  page?.close?.();
  list?.close();
  nav.hidden = skip.hidden = true;
  show(signInPage(error), "out");
  focusPage();
}

skip.onclick = focusPage;
about = await enter().catch(shutOut);
if (about) {
  Object.assign(marks, about.marks);
  for (const [news, listener] of Object.entries({ down, up, refused: () => shutOut() })) server.addEventListener(news, listener);
  skip.hidden = nav.hidden = Boolean(about.run);
  list = about.run ? null : runList(nav);
  addEventListener("hashchange", onRoute);
  route();
  if (document.body.dataset.page === "run") focusPage();
}
