import { request } from "./api.js";
import { fill, h } from "./dom.js";

const field = (label, control, hint) => h("label.field", {}, h("span", {}, label), control, hint && h("small", {}, hint));

function inputField({ name, description, required, placeholder }) {
  return field(required ? name : `${name} (optional)`, h("input", { name, required, placeholder }), description);
}

export function startPage(about) {
  const options = about.programs.map(({ name }) => h("option", { selected: name === about.program }, name));
  const program = h("select", { onchange: describe }, options);
  const message = h("textarea", { rows: 4, placeholder: "What should it do?" });
  const messageField = field("Message", message);
  const summary = h("small");
  const inputs = h("div.inputs");
  const problem = h("p.problem", { role: "alert" });
  const button = h("button.primary", {}, "Start");

  function describe() {
    const chosen = about.programs.find(({ name }) => name === program.value);
    summary.textContent = chosen?.description ?? "";
    const wanted = chosen?.inputs.find(({ name }) => name === "message");
    messageField.hidden = !wanted;
    message.required = Boolean(wanted?.required);
    fill(inputs, (chosen?.inputs ?? []).filter(({ name }) => name !== "message").map(inputField));
  }

  async function start(event) {
    event.preventDefault();
    const given = [...inputs.querySelectorAll("input")].filter((input) => input.value);
    const values = Object.fromEntries(given.map((input) => [input.name, input.value]));
    button.disabled = true;
    try {
      const { id } = await request("runs", { program: program.value, message: messageField.hidden ? "" : message.value, values });
      location.hash = `#/runs/${encodeURIComponent(id)}`;
    } catch (error) {
      problem.textContent = error.message;
    }
    button.disabled = false;
  }

  describe();
  const form = h(
    "form.start",
    { onsubmit: start },
    h("a.back", { href: "#/" }, "‹ Runs"),
    h("h1", {}, "Start a run"),
    h("p.facts", {}, "in ", h("code", {}, about.workspace ?? "")),
    h("div.field", {}, field("Program", program), summary),
    messageField,
    inputs,
    problem,
    button,
  );
  return { element: form };
}
