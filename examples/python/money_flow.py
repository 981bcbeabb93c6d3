"""Pays for three calls on the devnet, and reads from the chain where the money went."""

import json
import urllib.request
from decimal import Decimal

import aioum

deployments = aioum.load_deployments("devnet")


def fetch(url: str, body: object = None) -> dict[str, str]:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"content-type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        answer: dict[str, str] = json.load(response)
        return answer


def balance(account: str) -> aioum.Amount:
    balance_of = {"to": deployments.usdc, "data": f"0x70a08231{int(account, 16):064x}"}
    call = {"jsonrpc": "2.0", "id": 1, "method": "eth_call", "params": [balance_of, "latest"]}
    return aioum.Amount("USDC", int(fetch(deployments["rpcUrl"], call)["result"], 16))


node = deployments["nodeUrl"].rstrip("/")
payees = {
    "treasury": deployments["treasury"],
    "stakers": deployments["stakingManager"],
    "operator": fetch(f"{node}/health")["operator"],
}
before = {name: balance(account) for name, account in payees.items()}

with aioum.Agent(network="devnet", budget="10 USDC", deposit="10 USDC") as agent:
    at_start = balance(agent.address)
    for text in ["pay per call", "no account and no API key", "the rest comes back"]:
        print(f"wordcount({text!r}) = {agent.call(node, 'wordcount', {'text': text}).text}")
    while_open = balance(agent.address)

print(f"\ndeposit   {at_start - while_open}")
print(f"refund    {balance(agent.address) - while_open}")
for name, account in payees.items():
    print(f"{name:<9} {Decimal(int(balance(account) - before[name])) / 10**6:.2f} USDC")
