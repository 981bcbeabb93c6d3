// One operator: its standing, its history as charts, and what it sells.

import { chain, get } from "./api.js";
import { chart } from "./charts.js";
import { foreign, h } from "./dom.js";
import { asset, count, money, monies, plural, short, zai } from "./format.js";
import { disputeTable, sessionTable } from "./lists.js";
import { cards } from "./market.js";
import { badge, facts, figures, section } from "./parts.js";

const [HOUR, DAY] = [3600, 86400];
const [FEWEST_PERIODS, MOST_PERIODS] = [12, 60];
const SPANS = [
  { name: "hour", seconds: HOUR, label: { weekday: "short", hour: "2-digit", minute: "2-digit" } },
  { name: "day", seconds: DAY, label: { day: "numeric", month: "short", timeZone: "UTC" } },
  { name: "week", seconds: 7 * DAY, label: { day: "numeric", month: "short", year: "numeric", timeZone: "UTC" } },
];

/** The newest hours, oldest first. Five pages hold at least half a year. @param {string} address */
async function hoursOf(address) {
  const pages = [];
  do pages.push(await get(`operators/${address}/hours`, { limit: 1000, before: pages.at(-1)?.next }));
  while (pages.at(-1).next && pages.length < 5);
  return pages.flatMap((page) => page.items).reverse();
}

/** Groups hours into even periods that end now. Stake carries over the quiet ones. @param {any[]} hours */
function periodsOf(hours) {
  const needed = ({ seconds }) => Math.floor(chain.time / seconds) - Math.floor(hours[0].start / seconds) + 1;
  const span = SPANS.find((span) => needed(span) <= MOST_PERIODS) ?? SPANS.at(-1);
  const length = Math.min(Math.max(needed(span), FEWEST_PERIODS), MOST_PERIODS);
  const format = new Intl.DateTimeFormat("en-GB", span.label);
  const periods = Array.from({ length }, (_, place) => {
    const start = (Math.floor(chain.time / span.seconds) - length + 1 + place) * span.seconds;
    const untilEnd = hours.filter((hour) => hour.start < start + span.seconds);
    const inside = untilEnd.filter((hour) => hour.start >= start);
    return { label: format.format(start * 1000), stake: untilEnd.at(-1)?.stake ?? "0", hours: inside };
  });
  return { periods, each: span.name };
}

/** @type {(operator: any, hours: any[]) => HTMLElement} */
function charts(operator, hours) {
  const { periods, each } = periodsOf(hours);
  const series = (point) => periods.map((period) => ({ label: period.label, ...point(period) }));
  const sum = (period, part) => period.hours.reduce((total, hour) => total + BigInt(part(hour) ?? 0), 0n);
  const stake = series(({ stake }) => ({ value: Number(stake) / 1e18, text: zai(stake) }));
  const ratings = series((period) => {
    const [scores, number] = [sum(period, (hour) => hour.scoreSum), sum(period, (hour) => hour.ratings)].map(Number);
    const value = number ? scores / number : null;
    return { value, text: number ? `${Math.round(value)} from ${plural(number, "rating")}` : null };
  });
  const earnings = (address) => {
    const { symbol, decimals } = asset(address);
    const points = series((period) => {
      const units = sum(period, (hour) => hour.earned[address]);
      return { value: Number(units) / 10 ** decimals, text: money(units, address) };
    });
    return chart({ title: `Earnings each ${each}, ${symbol}`, kind: "bars", points });
  };
  return h(
    "div",
    { class: "charts" },
    chart({ title: "Stake, ZAI", kind: "steps", points: stake }),
    operator.ratings > 0 && chart({ title: `Mean rating each ${each}`, kind: "dots", points: ratings, top: 100 }),
    Object.keys(operator.earned).reverse().map(earnings),
  );
}

/** @param {string} id */
export async function operatorView(id) {
  const operator = await get(`operators/${id}`);
  const only = { operator: operator.address, limit: 10 };
  const [hours, { listings }, sessions, disputes] = await Promise.all([
    hoursOf(operator.address),
    get("search", { ...only, offline: true, limit: 50 }),
    sessionTable(only),
    disputeTable(only),
  ]);
  const [earned = "Nothing yet", ...more] = monies(operator.earned);
  return [
    h("div", { class: "title" }, h("h1", {}, `Operator ${short(operator.address)}`), badge(operator.live ? "live" : "offline")),
    facts({ Address: h("code", {}, operator.address), Endpoint: operator.endpoint && h("code", {}, foreign(operator.endpoint)) }),
    operator.problem && h("p", { class: "notice" }, "At the last visit, ", foreign(operator.problem), "."),
    figures(
      ["Stake", zai(operator.stake), `${zai(operator.selfStake)} its own`],
      ["Rating", `${operator.rating} of 100`, plural(operator.ratings, "rating")],
      ["Earned", earned, more.length ? `and ${more.join(", ")}` : `in ${plural(operator.sessions, "session")}`],
      ["Open sessions", count(operator.activeSessions), `of at most ${count(operator.maxConcurrent)}`],
    ),
    hours.length > 0 && section("Over time", charts(operator, hours)),
    section("For sale", cards(listings)),
    section("Sessions", sessions),
    section("Disputes", disputes),
  ];
}
