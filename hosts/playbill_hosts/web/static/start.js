import { request, runLink } from "./api.js";
import { completion } from "./completion.js";
import { arrange, back, field, h, heading, textBox } from "./dom.js";
import { keep, keepDraft, recall } from "./kept.js";
import { newKey, showOutboxFor } from "./outbox.js";

function inputField({ name, description, type, required, placeholder, choices, least }) {
  const common = { name: `input.${name}`, required };
  let control = textBox({ ...common, placeholder, autocapitalize: "off", spellcheck: "false" });
  if (choices.length && type !== "list") {
    const usual = h("option", { value: "" }, required ? "Choose…" : `${placeholder} (default)`);
    control = h("select", common, usual, choices.map((choice) => h("option", {}, choice)));
  } else if (type === "integer" || type === "number") {
    control = h("input", { ...common, placeholder, type: "number", min: least, step: type === "number" ? "any" : 1 });
  }
  const hint = type === "list" ? `${description}${description && ". "}With commas between, or one a line.` : description;
  return field(required ? name : `${name} (optional)`, control, hint);
}

// Sends a form's order. The same order keeps its key, so that a second try starts nothing twice.
export function ordering(form, draft, { path, order, done }) {
  const problem = h("p.problem", { role: "alert" });
  let sending = false;
  form.addEventListener("input", () => sending || problem.replaceChildren());
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (sending) return;
    const body = order();
    const before = recall(`${draft}/key`);
    const key = before?.sent === JSON.stringify(body) ? before.key : newKey();
    keep(`${draft}/key`, { key, sent: JSON.stringify(body) });
    sending = true;
    problem.replaceChildren(h("span.quiet", {}, "Sending…"));
    try {
      const result = await request(path, { body, headers: { "Idempotency-Key": key } });
      for (const name of [draft, `${draft}/key`]) keep(name, null);
      if (form.isConnected) location.hash = done(result);
    } catch (error) {
      if (error.status) keep(`${draft}/key`, null);
      problem.textContent = error.status ? error.message : `${error.message} It is safe to try again.`;
    }
    sending = false;
  };
  return problem;
}

function programForm({ name, description, inputs }) {
  const wanted = inputs.find((input) => input.name === "message");
  const others = inputs.filter((input) => input !== wanted);
  const message = textBox({ name: "message", rows: 4, required: wanted?.required, placeholder: "What should it do? @FILE attaches a file, and / lists your commands." });
  const form = h("form.fields");
  const order = () => {
    const given = others.map((input) => [input.name, form.elements[`input.${input.name}`].value]);
    return { program: name, message: message.value, strict: true, values: Object.fromEntries(given.filter(([, value]) => value)) };
  };
  const problem = ordering(form, `start/${name}`, { path: "runs", order, done: ({ id }) => runLink(id) });
  arrange(form, h("small", {}, description), wanted && [field("Message", message), completion(message, "page/commands").element], others.map(inputField), problem, h("button.primary", {}, "Start"));
  keepDraft(form, `start/${name}`);
  return form;
}

export function startPage() {
  const header = h("header", {}, back(), heading("Start a run"));
  const element = h("section.sheet", {}, header);

  function offer({ workspace, program: usual, programs }) {
    const first = programs.some(({ name }) => name === recall("program")) ? recall("program") : usual;
    const choice = h("select", {}, programs.map(({ name }) => h("option", { selected: name === first }, name)));
    const top = [header, h("p.facts", {}, "in ", h("code", {}, workspace), ". Or ", h("a", { href: "#/submit" }, "submit a list of tasks"), "."), field("Program", choice)];
    const draw = () => arrange(element, top, programForm(programs[choice.selectedIndex]), element.isConnected && showOutboxFor());
    choice.onchange = () => (keep("program", choice.value === usual ? null : choice.value), draw());
    draw();
  }

  request("about").then(offer, (error) => element.append(h("p.problem", {}, error.message)));
  return { element };
}
