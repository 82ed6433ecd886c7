// One open request: what it asks, all that an answer covers, and the controls that give one.

import { diffViewer, fileList, noteRows, reviewDialog, total } from "./diff.js";
import { button, field, h, textBox } from "./dom.js";
import { figure, joined } from "./words.js";

const TITLES = { permission: "Permission", gate: "Approval", question: "Question", budget: "Budget", interrupted: "Interrupted step", stuck: "Stuck" };
const VERBS = { permission: ["Allow", "Deny"], gate: ["Approve", "Decline"] };
const INLINE_LINES = 12;

const prompt = (request) => h("p.prompt", {}, request.questions[0].prompt);

// A permission is never cut short, so that its buttons come after all of what it allows.
function evidence(request, form) {
  const { patch, detail, kind } = request;
  if (!patch) return detail && h("pre", {}, detail);
  const { files, notes } = patch;
  if (!files.length) return [noteRows(notes), !notes.length && h("p.facts", {}, "No file has changed.")];
  if (kind === "permission" || files.reduce((all, { text }) => all + text.split("\n").length, 0) <= INLINE_LINES) {
    const viewer = diffViewer({ listed: false });
    viewer.show(patch);
    return viewer.element;
  }
  const review = (path) => (form.dialog = reviewDialog(request.questions[0].prompt, patch, path));
  return [noteRows(notes), h("div.choices", {}, h("b", {}, total(files)), button("Review the changes", () => review())), fileList(files, review)];
}

function confirmation(request, form, act) {
  const [yes, no] = VERBS[request.kind] ?? ["Yes", "No"];
  const reason = h("input", { name: "reason", placeholder: "Reason (optional)", "aria-label": "Reason" });
  const rules = h("input", { name: "rules", value: request.always.join(", "), spellcheck: "false", autocapitalize: "off" });
  const choice = (label, answer, always = false) => {
    // An emptied field must be refused, and not taken for the rule that was offered.
    const edited = () => (always ? { rules: rules.value || " " } : {});
    const onclick = () => act.reply(label, { answer: { [request.questions[0].id]: answer }, always, reason: reason.value, ...edited() });
    return button(label, onclick, label === yes ? "answers.primary" : "answers");
  };
  return [
    prompt(request),
    evidence(request, form),
    request.always.length && field(h("small", {}, "Always allow adds:"), rules),
    h("div.choices.verdict", {}, reason, choice(no, false), request.always.length && choice("Always allow", true, true), choice(yes, true)),
  ];
}

function control(question, form) {
  const name = `answer.${question.id}`;
  if (question.kind === "text") {
    // A password field would join the lines of a key. This one is masked by its style.
    const secret = question.sensitive && { autocomplete: "off", autocapitalize: "off", autocorrect: "off", spellcheck: "false" };
    const box = textBox({ name, required: question.default == null, ...secret }, () => form.requestSubmit());
    box.classList.toggle("secret", question.sensitive);
    box.value = question.default ?? "";
    return { element: field(h("span.prompt", {}, question.prompt), box, secret && "A secret: it is not stored."), read: () => box.value };
  }
  const many = question.kind === "multi";
  const values = question.kind === "confirm" ? [true, false] : question.options;
  const labels = question.kind === "confirm" ? ["Yes", "No"] : question.labels;
  const boxes = values.map((value, at) => {
    const checked = [question.default].flat().includes(value);
    return h("input", { type: many ? "checkbox" : "radio", name, value: at, required: !many, checked });
  });
  const picked = () => values.filter((_, at) => boxes[at].checked);
  const options = boxes.map((box, at) => h("label.option", {}, box, labels[at]));
  return { element: h("fieldset", {}, h("legend.prompt", {}, question.prompt), options), read: () => (many ? picked() : picked()[0]) };
}

function questions(request, form, act) {
  const controls = request.questions.map((question) => control(question, form));
  const answer = () => Object.fromEntries(request.questions.map(({ id }, at) => [id, controls[at].read()]));
  form.addEventListener("submit", () => act.reply("Answer", { answer: answer() }));
  return [evidence(request, form), controls.map(({ element }) => element), h("div.choices", {}, h("button.answers.primary", {}, "Answer"))];
}

function budget(request, form, act, { running, alone }) {
  if (request.policy && !running && !alone) {
    form.addEventListener("submit", act.resume);
    return [
      prompt(request),
      h("p.facts", {}, "Only the policy's administrator can allow more. Once they have, try again."),
      h("div.choices", {}, button("Stop the run", act.stop, "answers"), h("button.answers.primary", {}, "Try again")),
    ];
  }
  if (running || alone || !request.budget) {
    const when = running ? "It can be raised here once the rest of the run has stopped." : `Resume the run with a larger ${request.option}.`;
    return [prompt(request), h("p.facts", {}, request.policy ? "Once the policy allows more, resume the run." : when)];
  }
  const { unit, used, offered } = request.budget;
  const limit = h("input", { name: "limit", type: "number", min: 0, step: "any", required: true, value: offered });
  form.addEventListener("submit", () => act.raise(limit.value));
  return [
    prompt(request),
    field(`New limit, in ${unit}`, limit, used != null && `Used so far: ${figure(used)}.`),
    h("div.choices", {}, button("Stop the run", act.stop, "answers"), h("button.answers.primary", {}, "Raise and go on")),
  ];
}

function secretElsewhere(request, act) {
  return [
    request.questions.map((question) => h("p.prompt", {}, question.prompt)),
    h("p", {}, "This asks for a secret, which is never stored, so it cannot reach the process that has this run. Answer it there, or take the run over: it stops there, and asks again here."),
    h("div.choices", {}, button("Take the run over", act.takeOver, "answers")),
  ];
}

export const isSecret = (request) => request.questions.some(({ sensitive }) => sensitive);

// `how` says where the run is: `running`, `elsewhere`, and `alone` if the server has only this run.
export function card(request, act, how) {
  const title = TITLES[request.kind] ?? request.kind;
  const about = joined(request.step, request.asker);
  const form = h(`form.request.${request.kind}`, { tabindex: -1, "aria-label": joined(title, about), onsubmit: (event) => event.preventDefault() });
  const confirms = request.questions.length === 1 && request.questions[0].kind === "confirm";
  let body;
  if (request.kind === "budget") body = budget(request, form, act, how);
  else if (how.elsewhere && isSecret(request)) body = secretElsewhere(request, act);
  else body = (confirms ? confirmation : questions)(request, form, act);
  form.append(h("div", {}, h("h2", {}, title, about && h("span", {}, about)), body));
  return form;
}
