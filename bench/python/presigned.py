"""Paid requests that are made ahead of time with the core, so that only the node is measured."""

import secrets
import time

from devnet import Devnet

import aioum

from .callers import SMALL


def requests(devnet: Devnet, node: str, sessions: int, calls: int) -> list[bytes]:
    """Opens sessions, and gives the bodies of that many calls in all, session by session."""
    deployments, wallet = aioum.load_deployments(), aioum.LocalSigner(devnet.new_account().key)
    domain, node, each = deployments.domain, node.rstrip("/"), calls // sessions

    def post(server: str, request: aioum.Request) -> bytes:
        headers = {"content-type": "application/json"}
        return devnet.http.post(
            server + request.path, content=request.body, headers=headers
        ).content

    offer = aioum.read_offers(post(node, aioum.Request.unpaid("echo")))[0]
    nonce, deposit = secrets.token_bytes(32), each * offer.price
    hello = devnet.http.get(node + aioum.hello_path(nonce)).content
    verified = aioum.VerifiedNode(domain, offer.operator, offer.operator, nonce, hello)

    def session() -> list[bytes]:
        key = aioum.LocalSigner(secrets.token_bytes(32))
        parties = {"client": wallet.address, "operator": offer.operator, "session_key": key.address}
        money = {"asset": offer.asset, "deposit": deposit, "max_price": offer.price}
        terms = aioum.Terms(service_id=offer.service_id, salt=nonce, **parties, **money)
        token, expires = aioum.TokenDomain("USD Coin", "2"), int(time.time()) + 3600
        funding = aioum.Authorization(domain, "USDC", terms, token, expires=expires)
        post(devnet.facilitator_url, funding.signed(wallet.sign(funding.signing_request())))
        funds = {"price": offer.price, "deposited": deposit, "window": deposit}
        payer = aioum.Payer(verified, aioum.session_id(domain, terms), key, **funds)
        return [payer.call("echo", SMALL).body for _ in range(each)]

    return [body for _ in range(sessions) for body in session()]
