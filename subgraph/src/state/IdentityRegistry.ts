import { BigInt } from "@graphprotocol/graph-ts";
import { Registered, Transfer, URIUpdated } from "../../generated/types/IdentityRegistry/IdentityRegistry";
import { Agent } from "../../generated/types/schema";

export function onTransfer(event: Transfer): void {
  const agent = agentOf(event.params.tokenId);
  agent.owner = event.params.to;
  agent.save();
}

export function onRegistered(event: Registered): void {
  const agent = agentOf(event.params.agentId);
  agent.owner = event.params.owner;
  agent.agentURI = event.params.agentURI;
  agent.save();
}

export function onURIUpdated(event: URIUpdated): void {
  const agent = agentOf(event.params.agentId);
  agent.agentURI = event.params.newURI;
  agent.save();
}

function agentOf(id: BigInt): Agent {
  const known = Agent.load(id.toString());
  return known ? known : new Agent(id.toString());
}
