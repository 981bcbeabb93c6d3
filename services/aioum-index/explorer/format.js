// Figures as people read them. Money stays a BigInt until it is text.

import { chain } from "./api.js";

const ZAI = 10n ** 18n;
const DATE = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });

/** @type {(number: number | bigint) => string} */
export const count = (number) => number.toLocaleString("en-US");

/** @type {(number: number, noun: string) => string} */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** An asset that the deployment does not name is shown in its smallest units. */
export function asset(/** @type {string} */ address) {
  return chain.assets.find((known) => known.address === address) ?? { symbol: `of ${short(address)}`, decimals: 0 };
}

/** The exact amount. @type {(units: string | bigint, address: string) => string} */
export function money(units, address) {
  const { symbol, decimals } = asset(address);
  const one = 10n ** BigInt(decimals);
  const fraction = String(BigInt(units) % one).padStart(decimals, "0").replace(/0+$/, "");
  return `${count(BigInt(units) / one)}${fraction && "."}${fraction} ${symbol}`;
}

/** @type {(sums: Record<string, string>) => string[]} */
export function monies(sums) {
  const paid = Object.entries(sums).filter(([, units]) => units !== "0");
  return paid.map(([address, units]) => money(units, address)).reverse();
}

/** Whole tokens. @type {(units: string) => string} */
export const zai = (units) => `${count(BigInt(units) / ZAI)} ZAI`;

/** @type {(id: string) => string} */
export const short = (id) => (id.length > 13 ? `${id.slice(0, 6)}…${id.slice(-4)}` : id);

/** @type {(seconds: number) => string} */
export const date = (seconds) => DATE.format(seconds * 1000);

/** `disputeTimedOut` becomes `Dispute timed out`. @type {(name: string) => string} */
export const words = (name) => name[0].toUpperCase() + name.slice(1).replace(/[A-Z]/g, (c) => ` ${c.toLowerCase()}`);
