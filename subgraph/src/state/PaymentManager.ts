import { BigInt, ethereum } from "@graphprotocol/graph-ts";
import {
  CloseRequested,
  SessionClaimed,
  SessionDisputed,
  SessionOpened,
  SessionReclaimed,
  SessionRefunded,
  SessionReopened,
  SessionSettled,
  SessionToppedUp,
} from "../../generated/types/PaymentManager/PaymentManager";
import { Earnings, Session } from "../../generated/types/schema";
import { operatorAt } from "../operator";

export function onSessionOpened(event: SessionOpened): void {
  const session = new Session(event.params.sessionId.toString());
  session.client = event.params.client;
  session.operator = operatorAt(event.params.operator).id;
  session.service = event.params.serviceId.toString();
  session.asset = event.params.asset;
  session.status = "Open";
  session.deposited = event.params.deposited;
  session.spent = BigInt.zero();
  session.refunded = BigInt.zero();
  session.closeRequested = false;
  session.openedAt = event.block.timestamp;
  session.save();
}

export function onSessionToppedUp(event: SessionToppedUp): void {
  const session = load(event.params.sessionId);
  session.deposited = event.params.deposited;
  session.save();
}

export function onSessionClaimed(event: SessionClaimed): void {
  const paid = event.params;
  const session = load(paid.sessionId);
  session.spent = paid.spent;
  session.save();
  addEarnings(session, paid.operatorNet, paid.protocolFee, paid.delegatorShare);
}

export function onSessionSettled(event: SessionSettled): void {
  const paid = event.params;
  const session = load(paid.sessionId);
  session.spent = paid.spent;
  close(session, "Settled", paid.refund, event);
  addEarnings(session, paid.operatorNet, paid.protocolFee, paid.delegatorShare);
}

export function onCloseRequested(event: CloseRequested): void {
  const session = load(event.params.sessionId);
  session.closeRequested = true;
  session.save();
}

export function onSessionReclaimed(event: SessionReclaimed): void {
  close(load(event.params.sessionId), "Reclaimed", event.params.refund, event);
}

export function onSessionRefunded(event: SessionRefunded): void {
  close(load(event.params.sessionId), "Refunded", event.params.refund, event);
}

export function onSessionDisputed(event: SessionDisputed): void {
  setStatus(load(event.params.sessionId), "Disputed");
}

export function onSessionReopened(event: SessionReopened): void {
  setStatus(load(event.params.sessionId), "Open");
}

function load(id: BigInt): Session {
  return Session.load(id.toString())!;
}

function setStatus(session: Session, status: string): void {
  session.status = status;
  session.save();
}

function close(session: Session, status: string, refund: BigInt, event: ethereum.Event): void {
  session.refunded = refund;
  session.closedAt = event.block.timestamp;
  setStatus(session, status);
}

// An event's three parts are those of its own payout, where `spent` is a running total.
function addEarnings(session: Session, operatorNet: BigInt, protocolFee: BigInt, delegatorShare: BigInt): void {
  const id = session.operator.concat(session.asset);
  const before = Earnings.load(id);
  const earnings = new Earnings(id);
  earnings.operator = session.operator;
  earnings.asset = session.asset;
  earnings.operatorNet = before ? before.operatorNet.plus(operatorNet) : operatorNet;
  earnings.protocolFee = before ? before.protocolFee.plus(protocolFee) : protocolFee;
  earnings.delegatorShare = before ? before.delegatorShare.plus(delegatorShare) : delegatorShare;
  earnings.save();
}
