"""Paid requests that are made ahead of time with the core, so that only the node is measured."""

import secrets

from devnet import Devnet, until
from eth_abi import encode
from eth_utils import keccak

import aioum

from .callers import SMALL

CALLERS = 64
TERMS = "(address,uint256,address,address,uint256,address,uint256,bytes32)"


def requests(devnet: Devnet, node: str, sessions: int, calls: int) -> list[bytes]:
    """Opens sessions, and gives the bodies of that many calls in all, caller by caller.

    Each call has a voucher of its own. Callers on one session take its vouchers in turn.
    """
    deployments, client = aioum.load_deployments(), devnet.rpc("eth_accounts")[8]
    domain, node, each = deployments.domain, node.rstrip("/"), calls // sessions

    def send(to: str, function: str, types: list[str], *values: object) -> None:
        data = keccak(text=f"{function}({','.join(types)})")[:4] + encode(types, values)
        sent = devnet.rpc(
            "eth_sendTransaction", {"from": client, "to": to, "data": f"0x{data.hex()}"}
        )
        assert until(lambda: devnet.rpc("eth_getTransactionReceipt", sent))["status"] == "0x1"

    unpaid, json = aioum.Request.unpaid("echo"), {"content-type": "application/json"}
    demand = devnet.http.post(node + unpaid.path, content=unpaid.body, headers=json)
    offer = aioum.read_offers(demand.content)[0]
    nonce, deposit = secrets.token_bytes(32), each * offer.price
    hello = devnet.http.get(node + aioum.hello_path(nonce)).content
    verified = aioum.VerifiedNode(domain, offer.operator, offer.operator, nonce, hello)
    manager = deployments.payment_manager
    send(offer.asset, "approve", ["address", "uint256"], manager, sessions * deposit)

    def session() -> list[bytes]:
        key = aioum.LocalSigner(secrets.token_bytes(32))
        terms = {
            "client": client,
            "service_id": offer.service_id,
            "operator": offer.operator,
            "asset": offer.asset,
            "deposit": deposit,
            "session_key": key.address,
            "max_price": offer.price,
            "salt": nonce,
        }
        send(manager, "openSessionWithTerms", [TERMS], tuple(terms.values()))
        funds = {"price": offer.price, "deposited": deposit, "window": deposit}
        payer = aioum.Payer(verified, aioum.session_id(domain, aioum.Terms(**terms)), key, **funds)
        bodies = [payer.call("echo", SMALL).body for _ in range(each)]
        callers = CALLERS // sessions
        return [body for caller in range(callers) for body in bodies[caller::callers]]

    return [body for _ in range(sessions) for body in session()]
