// How statuses, numbers and times are shown. The marks come from the server, as the terminal's do.

import { h } from "./dom.js";

export const marks = {};

const markOf = (status) => marks[status] ?? { glyph: "○", tone: "quiet", words: status };

export function mark(status) {
  const { glyph, tone, words } = markOf(status);
  return h(`span.mark.${tone}`, { role: "img", "aria-label": words, title: words }, glyph);
}

export const toneOf = (status) => markOf(status).tone;
export const badge = (status, words) => h(`span.badge.${toneOf(status)}`, {}, words ?? markOf(status).words);

export const figure = (number) => number.toLocaleString("en");
export const count = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;
export const joined = (...facts) => facts.filter(Boolean).join(" · ");

export const size = ({ added, removed }) =>
  h("span.size", {}, h("span.good", {}, `+${figure(added)}`), " ", h("span.bad", {}, `−${figure(removed)}`));

export const money = (cost) => `$${cost.toFixed(cost > 0 && cost < 0.1 ? 4 : 2)}`;
export const cost = (usage) => (usage?.priced && usage.cost ? money(usage.cost) : "");

export function duration(seconds) {
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  if (hours) return `${hours} h ${minutes} min`;
  return minutes ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
}

export function ago(time) {
  const minutes = (Date.now() - new Date(time)) / 60000;
  if (Number.isNaN(minutes)) return "";
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${Math.floor(minutes)} min ago`;
  if (minutes < 1440) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(time).toLocaleDateString(undefined, { month: "short", day: "numeric" });
}
