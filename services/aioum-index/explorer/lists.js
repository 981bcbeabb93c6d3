// Tables of operators, sessions and disputes.

import { h } from "./dom.js";
import { count, date, money, monies, short, zai } from "./format.js";
import { badge, clientLink, operatorLink, pagedTable, sessionLink } from "./parts.js";

/** @typedef {{operator?: string, client?: string, limit?: number}} Only */

/** On an operator's own page, its column would say nothing. @type {(only: Only) => object} */
const parties = (only) => ({
  ...(!only.operator && { Operator: (record) => operatorLink(record.operator) }),
  ...(!only.client && { Client: (record) => clientLink(record.client) }),
});

/** @param {Only} query */
export function sessionTable(query) {
  const columns = {
    Session: (session) => sessionLink(session.id),
    Status: (session) => badge(session.status),
    ...parties(query),
    Deposit: (session) => money(session.deposited, session.asset),
    Paid: (session) => money(session.spent, session.asset),
    Rating: (session) => session.score,
    Opened: (session) => date(session.openedAt),
  };
  return pagedTable({ path: "sessions", query, columns, none: "There are no sessions yet." });
}

/** @param {Only} query */
export function disputeTable(query) {
  const columns = {
    Dispute: (dispute) => `No. ${dispute.id}`,
    Status: (dispute) => badge(dispute.status),
    Session: (dispute) => sessionLink(dispute.sessionId),
    ...parties(query),
    Slashed: (dispute) => (dispute.slashed === "0" ? null : zai(dispute.slashed)),
    Raised: (dispute) => date(dispute.raisedAt),
  };
  return pagedTable({ path: "disputes", query, columns, none: "There are no disputes." });
}

export async function operatorsView() {
  const columns = {
    Operator: (operator) => operatorLink(operator.address),
    Node: (operator) => badge(operator.live ? "live" : "offline"),
    Stake: (operator) => zai(operator.stake),
    Rating: (operator) => operator.rating,
    Listings: (operator) => count(operator.listings),
    Sessions: (operator) => count(operator.sessions),
    Earned: (operator) => monies(operator.earned).join(", ") || null,
  };
  return [h("h1", {}, "Operators"), await pagedTable({ path: "operators", query: {}, columns, none: "Nobody has staked yet." })];
}

/** @param {URLSearchParams} query */
export async function sessionsView(query) {
  const client = query.get("client");
  return [h("h1", {}, client ? `Sessions of ${short(client)}` : "Sessions"), await sessionTable({ client })];
}

export const disputesView = async () => [h("h1", {}, "Disputes"), await disputeTable({})];
