"""Pays for one call. Start the devnet first, with `aioum devnet up`."""

import aioum

node = aioum.load_deployments("devnet")["nodeUrl"]

with aioum.Agent(network="devnet", budget="5 USDC") as agent:
    print(agent.call(node, "wordcount", {"text": "pay per call"}).text)
    print(f"spent {agent.spent}, {agent.remaining} left")
# Leaving the block settles, takes the refund and rates the operator.
