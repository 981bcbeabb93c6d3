// Pieces that several views share.

import { get } from "./api.js";
import { h } from "./dom.js";
import { short, words } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */

const TONES = { live: "good", settled: "good", open: "busy", offline: "bad", disputed: "bad", upheld: "bad" };

/** @type {(state: string) => HTMLElement} */
export const badge = (state) => h("span", { class: `badge ${TONES[state] ?? ""}` }, words(state));

/** @type {(path: string, id: string) => HTMLElement} */
const link = (path, id) => h("a", { class: "id", href: `#/${path}${id}`, title: id }, short(id));
export const operatorLink = (/** @type {string} */ address) => link("operators/", address);
export const clientLink = (/** @type {string} */ address) => link("sessions?client=", address);
export const sessionLink = (/** @type {string} */ id) => link("sessions/", id);

/** @type {(title: string, ...content: Child[]) => HTMLElement} */
export const section = (title, ...content) => h("section", {}, h("h2", {}, title), ...content);

/** @type {(text: string) => HTMLElement} */
export const empty = (text) => h("p", { class: "empty" }, text);

/** @type {(error: Error) => HTMLElement} */
export const failure = (error) => h("p", { class: "notice", role: "alert" }, `This cannot be shown: ${error.message}.`);

/** Large figures, each with a label and a remark. @type {(...items: [string, Child, Child?][]) => HTMLElement} */
export function figures(...items) {
  const figure = ([label, value, remark]) =>
    h("div", {}, h("dt", {}, label), h("dd", {}, value), remark ? h("dd", { class: "remark" }, remark) : null);
  return h("dl", { class: "figures" }, items.map(figure));
}

/** Labelled lines, without those that have no value. @type {(facts: Record<string, Child>) => HTMLElement} */
export function facts(facts) {
  const given = Object.entries(facts).filter(([, value]) => value);
  return h("dl", { class: "facts" }, given.flatMap(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]));
}

/**
 * On a narrow screen each row becomes a card, whose cells carry their labels.
 * @template T
 * @param {Record<string, (item: T) => Child>} columns
 * @param {T[]} items
 */
export function table(columns, items) {
  const head = Object.keys(columns).map((label) => h("th", { scope: "col" }, label));
  return h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows(columns, items)));
}

function rows(columns, items) {
  const cell = (item) => ([label, show]) => h("td", { "data-label": label }, h("span", {}, show(item) ?? "–"));
  return items.map((item) => h("tr", {}, Object.entries(columns).map(cell(item))));
}

/**
 * A table of one of the API's lists, with a button for each further page.
 * @param {{path: string, query: Record<string, unknown>, columns: Record<string, Function>, none: string}} list
 * @param {(answer: any) => {items: unknown[], next: string | null}} pageOf
 */
export async function pagedTable({ path, query, columns, none }, pageOf = (answer) => answer) {
  let page = pageOf(await get(path, query));
  if (page.items.length === 0) return empty(none);
  const shown = table(columns, page.items);
  async function onclick() {
    more.disabled = true;
    try {
      page = pageOf(await get(path, { ...query, before: page.next }));
      shown.tBodies[0].append(...rows(columns, page.items));
      more.hidden = !page.next;
    } catch (error) {
      more.before(failure(error));
    }
    more.disabled = false;
  }
  const more = h("button", { class: "more", hidden: !page.next, onclick }, "Show more");
  return h("div", { class: "card flush" }, shown, more);
}
