// Comments on the lines of a run's changes. They are a draft until they go as one message.

import { button, h, render, textBox } from "./dom.js";
import { keep, recall } from "./kept.js";
import { count } from "./words.js";

const placeOf = ({ path, number, kind }) => `${path}, ${kind === "removed" ? "removed line" : "line"} ${number}`;
const isOn = (comment, path, line) => placeOf(comment) === placeOf({ path, ...line }) && comment.code === line.code;

function followUp(comments) {
  const ordered = comments.toSorted((one, two) => one.path.localeCompare(two.path) || one.number - two.number);
  const parts = ordered.map((each) => `${placeOf(each)}:\n> ${each.code.trim().slice(0, 300)}\n${each.text.trim()}`);
  return ["Please address these review comments on your changes.", ...parts].join("\n\n");
}

export function lineComments(id, say) {
  let comments = recall(`comments/${id}`) ?? [];
  let canSend = false;
  const boxes = new Map();
  const bar = h("div.comment-bar");
  const written = () => comments.filter(({ text }) => text.trim());

  function save() {
    keep(`comments/${id}`, written().length && written());
    const item = (each) => h("li", {}, h("span.text", {}, h("b", {}, placeOf(each)), " ", each.text), button("Remove", () => remove(each)));
    const listed = h("details", {}, h("summary", {}, count(written().length, "comment")), h("ul", { tabindex: 0 }, written().map(item)));
    const action = canSend ? button("Send as one follow-up", send, "primary") : h("small", {}, "This run takes no message.");
    render(bar, written().length && [listed, action]);
  }

  function remove(comment) {
    comments = comments.filter((each) => each !== comment);
    const box = boxes.get(comment);
    if (box?.contains(document.activeElement)) box.previousSibling.firstChild.focus();
    box?.remove();
    boxes.delete(comment);
    save();
  }

  function send() {
    // From here on the outbox keeps the text, until the run has taken it.
    say(followUp(written()));
    [...comments].forEach(remove);
  }

  function boxUnder(row, comment) {
    const text = textBox({ rows: 2, "aria-label": `Comment on ${placeOf(comment)}`, oninput: () => ((comment.text = text.value), save()) });
    text.value = comment.text;
    text.fit();
    boxes.set(comment, h("div.comment", {}, text, button("Remove", () => remove(comment))));
    row.after(boxes.get(comment));
  }

  function begin(path, line, row) {
    let comment = comments.find((each) => isOn(each, path, line));
    if (!comment) {
      comments.push((comment = { path, number: line.number, kind: line.kind, code: line.code, text: "" }));
      boxUnder(row, comment);
    }
    boxes.get(comment).firstChild.focus();
  }

  return {
    bar,
    unsent: () => written().length,
    allow: (allowed) => ((canSend = allowed), save()),
    gutter(path, line) {
      if (!line.number) return null;
      const onclick = (event) => begin(path, line, event.target.parentNode);
      return h("button.number", { type: "button", tabindex: -1, "aria-label": `Comment on line ${line.number}`, onclick }, `${line.number}`);
    },
    restore(path, lines, rows) {
      rows.find((row) => row.firstChild.matches("button"))?.firstChild.setAttribute("tabindex", 0);
      for (const comment of comments) {
        const at = lines.findIndex((line) => isOn(comment, path, line));
        if (at >= 0) boxUnder(rows[at], comment);
      }
    },
    // Tab reaches a file's first line, and the arrow keys the others.
    onkeydown(event) {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!step || !event.target.matches("button.number")) return;
      event.preventDefault();
      const gutters = [...event.currentTarget.querySelectorAll("button.number")];
      gutters[gutters.indexOf(event.target) + step]?.focus();
    },
  };
}
