// One session: where its deposit went, and what happened to it.

import { get } from "./api.js";
import { foreign, h } from "./dom.js";
import { date, money, short, words, zai } from "./format.js";
import { badge, clientLink, facts, operatorLink, pagedTable, section } from "./parts.js";

/** @type {(session: any) => HTMLElement} */
function flow({ asset, deposited, spent, refund, operatorNet, delegatorShare, protocolFee }) {
  const held = BigInt(deposited) - BigInt(spent) - BigInt(refund);
  const parts = [
    ["operator", "To the operator", operatorNet],
    ["stakers", "To its stakers", delegatorShare],
    ["treasury", "To the treasury", protocolFee],
    held > 0n ? ["held", "Still in escrow", held] : ["refund", "Back to the client", refund],
  ];
  const share = (units) => (100 * Number(units)) / Number(deposited);
  const band = ([kind, , units]) => share(units) > 0 && h("i", { class: kind, vars: { share: share(units) } });
  const entry = ([kind, label, units]) =>
    h(
      "div",
      { class: kind },
      h("dt", {}, label),
      h("dd", {}, money(units, asset)),
      h("dd", { class: "remark" }, `${Number(share(units).toFixed(1))}%`),
    );
  return h(
    "div",
    { class: "card flow" },
    h("p", {}, "The client deposited ", h("strong", {}, money(deposited, asset))),
    h("div", { class: "bands", "aria-hidden": "true" }, parts.map(band)),
    h("dl", {}, parts.map(entry)),
  );
}

/** A URI is shown and never linked, since a party to the dispute chose it. @type {(dispute: any) => HTMLElement} */
function disputeFacts(dispute) {
  const uri = (text) => text && h("code", {}, foreign(text));
  const slashed = dispute.slashed !== "0" && `${zai(dispute.slashed)}, of which ${zai(dispute.reward)} went to the client`;
  const known = {
    Status: badge(dispute.status),
    Evidence: uri(dispute.evidenceURI),
    Answer: uri(dispute.answerURI),
    "Before governance until": dispute.status === "open" && dispute.escalatedUntil && date(dispute.escalatedUntil),
    Slashed: slashed,
    "Slash that waits": dispute.slashWaiting !== "0" && zai(dispute.slashWaiting),
  };
  return section(`Dispute no. ${dispute.id}`, h("div", { class: "card" }, facts(known)));
}

/** @param {string} id */
export async function sessionView(id) {
  const path = `sessions/${id}`;
  const { session, dispute } = await get(path, { limit: 1 });
  const columns = {
    Event: (step) => words(step.event),
    Amount: (step) => step.amount && money(step.amount, session.asset),
    Time: (step) => date(step.time),
    Block: (step) => step.block,
    Transaction: (step) => h("code", { title: step.txHash }, short(step.txHash)),
  };
  return [
    h("div", { class: "title" }, h("h1", {}, `Session ${short(session.id)}`), badge(session.status)),
    facts({
      Id: h("code", {}, session.id),
      Client: clientLink(session.client),
      Operator: [operatorLink(session.operator), `, service ${session.serviceId}`],
      Rating: session.score !== null && `${session.score} of 100`,
    }),
    section("Money flow", flow(session)),
    dispute && disputeFacts(dispute),
    section("Events", await pagedTable({ path, query: {}, columns, none: "" }, (story) => story.steps)),
  ];
}
