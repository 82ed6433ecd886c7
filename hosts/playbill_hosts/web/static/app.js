import { request } from "./api.js";
import { fill, toast } from "./dom.js";
import { runList } from "./list.js";
import { runPage } from "./run.js";
import { startPage } from "./start.js";

const main = document.getElementById("main");
const about = await request("about").catch((error) => {
  toast(error.message);
  return { programs: [] };
});
const list = runList(document.getElementById("runs"), about);
let page;

function route() {
  const id = decodeURIComponent(location.hash.match(/^#\/runs\/(.+)$/)?.[1] ?? about.run ?? "");
  page?.close?.();
  page = id ? runPage(id, about, list.refresh) : startPage(about);
  document.body.dataset.page = id ? "run" : location.hash === "#/new" ? "new" : "list";
  document.title = id ? `${id} · Playbill` : "Playbill";
  fill(main, page.element);
  list.select(id);
}

addEventListener("hashchange", route);
route();
