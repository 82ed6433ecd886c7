import { code, h } from "./dom.js";

const TITLES = {
  permission: "Permission",
  gate: "Approval",
  question: "Question",
  budget: "Budget",
  interrupted: "Interrupted step",
  stuck: "Stuck",
};
const VERBS = { permission: ["Allow", "Deny"], gate: ["Approve", "Decline"] };

function confirmation(request, reply) {
  const [yes, no] = VERBS[request.kind] ?? ["Yes", "No"];
  const reason = h("input", { placeholder: "Reason (optional)", "aria-label": "Reason" });
  const rules = h("input", { value: request.always.join(", "), spellcheck: false, autocapitalize: "off" });
  const button = (spec, label, answer, always = false) => {
    const onclick = () => {
      // An emptied field must be refused, and not taken for the rule that was offered.
      const edited = always ? { rules: rules.value || " " } : {};
      reply({ answer: { [request.questions[0].id]: answer }, always, reason: reason.value, ...edited });
    };
    return h(spec, { type: "button", onclick }, label);
  };
  return [
    h("p.prompt", {}, request.questions[0].prompt),
    request.detail && code(request.detail),
    request.always.length && h("label.field", {}, h("small", {}, "Always allow adds:"), rules),
    h(
      "div.choices",
      {},
      reason,
      button("button", no, false),
      request.always.length && button("button", "Always allow", true, true),
      button("button.primary", yes, true),
    ),
  ];
}

function control(question) {
  if (question.kind === "text") {
    const type = question.sensitive ? "password" : "text";
    const required = question.default == null;
    const input = h("input", { type, required, value: question.default, autocomplete: "off" });
    return { element: h("label.field", {}, h("span.prompt", {}, question.prompt), input), read: () => input.value };
  }
  const many = question.kind === "multi";
  const values = question.kind === "confirm" ? [true, false] : question.options;
  const labels = question.kind === "confirm" ? ["Yes", "No"] : question.labels;
  const boxes = values.map((value) => {
    const checked = [question.default].flat().includes(value);
    return h("input", { type: many ? "checkbox" : "radio", name: `q-${question.id}`, required: !many, checked });
  });
  const picked = () => values.filter((_, index) => boxes[index].checked);
  const options = boxes.map((box, index) => h("label.option", {}, box, labels[index]));
  return {
    element: h("fieldset", {}, h("legend.prompt", {}, question.prompt), options),
    read: () => (many ? picked() : picked()[0]),
  };
}

function card(request, send) {
  const form = h(`form.request.${request.kind}`, { "aria-label": TITLES[request.kind], onsubmit: (event) => event.preventDefault() });

  async function reply(data) {
    form.inert = true;
    await send("reply", { id: request.id, ...data });
    form.inert = false;
  }

  let body;
  if (request.kind === "budget") {
    body = [h("p.prompt", {}, request.questions[0].prompt), h("small", {}, "Resume it in a terminal, with a larger budget.")];
  } else if (request.questions.length === 1 && request.questions[0].kind === "confirm") {
    body = confirmation(request, reply);
  } else {
    const controls = request.questions.map(control);
    const answer = () => Object.fromEntries(request.questions.map(({ id }, index) => [id, controls[index].read()]));
    form.addEventListener("submit", () => reply({ answer: answer() }));
    const submit = h("div.choices", {}, h("button.primary", {}, "Answer"));
    body = [request.detail && code(request.detail), controls.map(({ element }) => element), submit];
  }
  const title = h("h3", {}, TITLES[request.kind] ?? request.kind, request.step && h("span", {}, request.step));
  form.append(h("div", {}, title, body));
  // The second tap of a double tap must not answer a request that has just taken the first one's place.
  for (const button of form.querySelectorAll("button")) {
    button.disabled = true;
    setTimeout(() => (button.disabled = false), 400);
  }
  return form;
}

// A card stays as it is while its request is open, so that a half-typed answer survives updates.
export function requests(send) {
  const element = h("div.requests", { "aria-live": "polite" });
  const cards = new Map();

  function update(pending) {
    for (const [id, node] of cards) {
      if (pending.some((request) => request.id === id)) continue;
      node.remove();
      cards.delete(id);
    }
    for (const request of pending.filter(({ id }) => !cards.has(id))) {
      cards.set(request.id, element.appendChild(card(request, send)));
    }
  }

  return { element, update };
}
