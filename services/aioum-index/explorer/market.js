// The first view: search, and what it finds.

import { chain, get } from "./api.js";
import { foreign, h } from "./dom.js";
import { count, monies, plural, zai } from "./format.js";
import { badge, empty, failure, figures, operatorLink } from "./parts.js";
import { snippets } from "./snippet.js";

const TYPING_PAUSE_MS = 150;

/** @type {(listing: any) => HTMLElement} */
function card(listing) {
  const [price, ...others] = listing.prices;
  const schema = listing.inputSchema && h("pre", { tabindex: 0 }, JSON.stringify(listing.inputSchema, null, 2));
  const api = ({ path, model }) => h("code", {}, foreign(model ? `${model} at ${path}` : path));
  const details = h("details", {}, h("summary", {}, "Call it"), snippets(listing), schema && [h("h4", {}, "Input schema"), schema]);
  const standing = [
    operatorLink(listing.operator),
    `Rating ${listing.rating}`,
    zai(listing.stake),
    listing.live ? `${Math.floor(listing.headroom * 100)}% headroom` : badge("offline"),
  ];
  return h(
    "li",
    { class: "card listing" },
    h(
      "div",
      { class: "head" },
      h("div", {}, h("h3", {}, foreign(listing.tool ?? listing.category)), categoryLink(listing.category)),
      h("p", { class: "price" }, h("strong", {}, price ?? "Other assets"), h("span", {}, ["a call", ...others].join(", or "))),
    ),
    h("p", { class: "description" }, foreign(listing.description), listing.apis.map(api)),
    h("p", { class: "standing" }, standing.map((part) => h("span", {}, part))),
    details,
  );
}

/** @type {(category: string) => HTMLElement} */
const categoryLink = (category) =>
  h("a", { class: "category", href: `#/?${new URLSearchParams({ category })}` }, foreign(category));

/** @type {(listings: any[]) => HTMLElement} */
export const cards = (listings) =>
  listings.length ? h("ul", { class: "listings" }, listings.map(card)) : empty("No listing matches.");

/** @param {URLSearchParams} query */
export async function marketView(query) {
  const option = ({ symbol }) => h("option", { selected: symbol === query.get("asset") }, symbol);
  const only = query.get("category");
  const form = h(
    "form",
    { role: "search", oninput: later, onsubmit },
    h("input", { type: "search", name: "q", value: query.get("q"), "aria-label": "What do you need?", placeholder: "What do you need?", autocomplete: "off" }),
    h(
      "div",
      { class: "options" },
      h("select", { name: "asset", "aria-label": "Asset" }, h("option", { value: "" }, "Any asset"), chain.assets.map(option)),
      h("label", {}, h("input", { type: "checkbox", name: "offline", value: "true", checked: query.has("offline") }), "Include offline nodes"),
      only && h("label", {}, h("input", { type: "checkbox", name: "category", value: only, checked: true }), "Only ", foreign(only)),
    ),
  );
  const [found, results] = [h("h2", { "aria-live": "polite" }), h("div")];
  let [timer, latest] = [0, 0];

  function later() {
    clearTimeout(timer);
    timer = setTimeout(onsubmit, TYPING_PAUSE_MS);
  }

  async function onsubmit(event) {
    event?.preventDefault();
    if (!form.isConnected) return;
    history.replaceState(null, "", `#/?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`);
    await search();
  }

  async function search() {
    const turn = ++latest;
    const outcome = await get("search", { ...Object.fromEntries(new FormData(form)), limit: 50 }).catch((error) => ({ error }));
    if (turn !== latest) return;
    found.textContent = outcome.error ? "Listings" : plural(outcome.listings.length, "listing");
    results.replaceChildren(outcome.error ? failure(outcome.error) : cards(outcome.listings));
  }

  await search();
  const [volume = "Nothing yet", ...more] = monies(chain.volume);
  return [
    h("div", { class: "hero" }, h("h1", {}, "Find a tool, pay per call"), form),
    figures(
      ["For sale", count(chain.listings), `on ${plural(chain.liveNodes, "live node")}`],
      ["Sessions", count(chain.sessions), `${count(chain.activeSessions)} open now`],
      ["Paid", volume, more.length ? `and ${more.join(", ")}` : "in all"],
      ["Disputes", count(chain.disputes), "in all"],
    ),
    h("section", {}, found, results),
  ];
}
