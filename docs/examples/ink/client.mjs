#!/usr/bin/env node
// A terminal frontend in Ink. Frames come on stdin and commands leave on stdout,
// so the screen is stderr and the keyboard is /dev/tty.
//
//   playbill run chat --frontend "node client.mjs"
//   node client.mjs < frames.ndjson

import fs from "node:fs";
import readline from "node:readline";
import tty from "node:tty";
import { Box, Static, Text, render, useInput } from "ink";
import { createElement as h, useRef, useState } from "react";
import { answerTo, empty, fold, printable } from "./session.mjs";

const TONES = {
  you: { mark: "> ", bold: true },
  agent: { mark: "" },
  tool: { mark: "• ", color: "cyan" },
  note: { mark: "", dimColor: true },
  error: { mark: "! ", color: "red" },
};

const send = (kind, data = {}) => process.stdout.write(JSON.stringify({ kind, data }) + "\n");

function Line({ tone, text }) {
  const { mark, ...style } = TONES[tone];
  return h(Text, style, mark + text);
}

function Question({ request, question }) {
  const choices = question.kind === "confirm" ? ["y or n"] : question.options.map((option, n) => `${n + 1}. ${option}`);
  return h(
    Box,
    { flexDirection: "column", borderStyle: "round", borderColor: "yellow", paddingX: 1 },
    h(Text, { bold: true }, printable(question.prompt)),
    request.detail ? h(Text, null, printable(request.detail)) : null,
    choices.length ? h(Text, { dimColor: true }, printable(choices.join("   "))) : null,
  );
}

function Prompt({ request }) {
  // A ref, because keys can arrive faster than the screen is drawn.
  const typed = useRef("");
  const [, redraw] = useState(0);
  const [given, setGiven] = useState({});
  const answers = given.id === request?.id ? (given.answers ?? {}) : {};
  const question = request?.questions.find(({ id }) => !(id in answers));

  function enter(text) {
    if (!question) return text && send("submit", { text });
    const value = answerTo(question, text);
    if (value === undefined) return;
    const all = { ...answers, [question.id]: value };
    const complete = request.questions.every(({ id }) => id in all);
    setGiven(complete ? {} : { id: request.id, answers: all });
    if (complete) send("reply", { id: request.id, answer: all });
  }

  useInput((input, key) => {
    if (key.escape) return send("cancel");
    if (key.ctrl) return { c: () => send("abort"), d: () => send("shutdown") }[input]?.();
    if (key.backspace || key.delete) typed.current = [...typed.current].slice(0, -1).join("");
    const [first, ...rest] = (key.return ? "\r" : input).split(/\r\n?|\n/);
    typed.current += printable(first);
    for (const next of rest) {
      enter(typed.current.trim());
      typed.current = printable(next);
    }
    redraw((n) => n + 1);
  });

  const shown = question?.sensitive ? "*".repeat(typed.current.length) : typed.current;
  return h(
    Box,
    { flexDirection: "column", marginTop: 1 },
    question ? h(Question, { request, question }) : null,
    h(Text, null, "› ", shown, h(Text, { inverse: true }, " ")),
    h(Text, { dimColor: true }, "Enter sends · Esc cancels the turn · Ctrl-D ends the run"),
  );
}

function App({ session, interactive }) {
  const typing = interactive && session.live && session.status === "running";
  return h(
    Box,
    { flexDirection: "column" },
    h(Static, { items: session.lines }, (line, key) => h(Line, { key, ...line })),
    Object.entries(session.streams).map(([key, text]) => h(Line, { key, tone: "agent", text: printable(text) })),
    typing ? h(Prompt, { request: session.requests[0] }) : null,
  );
}

function openKeyboard() {
  // With a terminal on stdout nobody reads our commands, so the frames are a recording.
  if (process.stdout.isTTY || !process.stderr.isTTY) return undefined;
  try {
    return new tty.ReadStream(fs.openSync("/dev/tty", "r"));
  } catch {
    return undefined;
  }
}

const keyboard = openKeyboard();
const screen = keyboard ? process.stderr : process.stdout;
let session = empty;
const view = () => h(App, { session, interactive: Boolean(keyboard) });
const app = render(view(), { stdin: keyboard ?? process.stdin, stdout: screen, exitOnCtrlC: false });

function parse(line) {
  try {
    const frame = JSON.parse(line.replace(/^\ufeff/, ""));
    if (frame.kind && frame.data) return frame;
  } catch {}
  return { kind: "error", data: { message: `Not a frame: ${line.slice(0, 60)}` } };
}

let failure;
try {
  for await (const line of readline.createInterface({ input: process.stdin, crlfDelay: Infinity })) {
    if (!line.trim()) continue;
    session = fold(session, parse(line));
    app.rerender(view());
  }
} catch (error) {
  failure = error;
}
app.unmount();
keyboard?.destroy();
process.stdin.destroy();
if (failure) {
  console.error(failure.message);
  process.exitCode = 2;
}
