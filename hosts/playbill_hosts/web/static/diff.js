// Changes to files: a list of them, and each one's lines. The server splits the patch and colours it.

import { request } from "./api.js";
import { arrange, button, h, render } from "./dom.js";
import { count, size } from "./words.js";

const CHUNK = 1000;
const UNFOLDED_LINES = 1500;
const KINDS = { "+": "added", "-": "removed", " ": "same" };

// A file's text is hunks and nothing else, so the first character says what a line is.
function linesOf(text) {
  let [old, fresh] = [0, 0];
  return text.split("\n").slice(0, -1).map((raw) => {
    const kind = KINDS[raw[0]];
    const starts = !kind && raw.match(/^@@ -(\d+)\S* \+(\d+)/);
    if (starts) [old, fresh] = [Number(starts[1]), Number(starts[2])];
    if (!kind) return { raw, kind: "meta", code: raw };
    const number = kind === "removed" ? old : fresh;
    if (kind !== "added") old++;
    if (kind !== "removed") fresh++;
    return { raw, kind, number, code: raw.slice(1) };
  });
}

function lineRow({ raw, kind, number, code }, gutter) {
  if (kind === "meta") return h("div.line.meta", {}, h("code", {}, code));
  return h(`div.line.${kind}`, {}, gutter ?? h("span.number", {}, `${number}`), h("span.sign", {}, raw[0]), h("code", {}, code));
}

export const noteRows = (notes) => notes.map((note) => h("p.notice.warning.text", {}, note));

export const plainDiff = ({ files, notes }) =>
  h("div.lines", { tabindex: 0, "data-key": "diff" }, files.map(({ path, text }) => [files.length > 1 && h("p.path", {}, path), linesOf(text).map((line) => lineRow(line))]), noteRows(notes));

export function total(files) {
  const sum = (name) => files.reduce((all, file) => all + file[name], 0);
  return [count(files.length, "file"), " ", size({ added: sum("added"), removed: sum("removed") })];
}

export const fileList = (files, open) =>
  h("ul.file-list", { "aria-label": "Files" }, files.map((file) => h("li", { "data-key": file.path }, h("button", { type: "button", onclick: () => open(file.path) }, h("span.path", {}, file.path), size(file)))));

let colouring = Promise.resolve();

// One request at a time, so that many files cannot keep a command from its connection.
function colour(path, lines, rows) {
  const piece = ([text, kind, changed]) => (kind || changed ? h(`${changed ? "mark" : "span"}.${kind}`, {}, text) : text);
  colouring = colouring.then(async () => {
    if (!rows[0].isConnected) return;
    const body = { path, text: lines.map(({ raw }) => (raw.length > 2000 ? raw[0] : raw)).join("\n") };
    const coloured = await request("page/colours", { body }).catch(() => []);
    coloured.forEach((pieces, at) => pieces.length && rows[at].querySelector("code").replaceChildren(...pieces.map(piece)));
  });
}

function fileSection(file, { fetchText, comments }) {
  const body = h("div.lines", { onkeydown: comments?.onkeydown });
  const summary = h("summary", {}, h("span.path", {}, file.path), file.about && h("small", {}, file.about), size(file));
  const element = h("details.file", { ontoggle: () => element.open && !body.firstChild && fill() }, summary, body);

  function extend(lines, from) {
    const chunk = lines.slice(from, from + CHUNK);
    const rows = chunk.map((line) => lineRow(line, comments?.gutter(file.path, line)));
    body.append(...rows);
    comments?.restore(file.path, chunk, rows);
    colour(file.path, chunk, rows);
    const left = lines.length - from - chunk.length;
    const more = button(`Show more: ${count(left, "line")} left`, () => {
      extend(lines, from + CHUNK);
      more.nextSibling.tabIndex = -1;
      more.nextSibling.focus();
      more.remove();
    }, "more");
    if (left) body.append(more);
  }

  async function fill() {
    arrange(body, h("p.empty", {}, "Loading…"));
    const text = file.text ?? (await fetchText(file.path).catch((error) => error));
    if (text instanceof Error) return arrange(body, h("p.problem.empty", {}, text.message), button("Try again", fill, "more"));
    arrange(body, !text && h("p.empty", {}, file.withheld ? "The log does not have its content." : "It has no lines to show."));
    if (text) extend(linesOf(text), 0);
  }

  return element;
}

// `fetchText(path)` gives the hunks of a file that came without them.
export function diffViewer({ listed = true, ...options } = {}) {
  let sections = new Map();
  const [top, body] = [h("div.overview"), h("div.files")];
  const element = h("div.diff", {}, top, body);

  function open(path) {
    const { node } = sections.get(path);
    node.open = true;
    node.scrollIntoView();
    node.firstChild.focus({ preventScroll: true });
  }

  const foldAll = (unfolded) => sections.forEach(({ node }) => (node.open = unfolded));

  function show({ files, notes }) {
    let room = UNFOLDED_LINES;
    const section = (file) => {
      const [old, shown] = [sections.get(file.path), JSON.stringify(file)];
      const fits = file.added + file.removed + 6 <= room;
      if (fits) room -= file.added + file.removed + 6;
      if (old?.shown === shown && file.text !== null) return old;
      const node = fileSection(file, options);
      node.open = old?.node.open ?? (fits || files.length === 1);
      return { node, shown };
    };
    sections = new Map(files.map((file) => [file.path, section(file)]));
    const bar = h("div.choices", { "data-key": "bar" }, h("b", {}, total(files)), button("Fold all", () => foldAll(false)), button("Unfold all", () => foldAll(true)));
    render(top, noteRows(notes), listed && files.length > 1 && [bar, fileList(files, open)]);
    arrange(body, [...sections.values()].map(({ node }) => node));
  }

  return { element, show, open };
}

// Shows a patch over the whole screen, at one of its files.
export function reviewDialog(title, patch, path) {
  const viewer = diffViewer();
  const header = h("header", {}, h("h2", {}, title), button("Close", () => dialog.close()));
  const dialog = h("dialog.review", { "aria-label": "Changes to approve" }, header, h("div.pane", { tabindex: 0 }, viewer.element));
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  viewer.show(patch);
  if (path) viewer.open(path);
  return dialog;
}
