"""Pays for a call with the core alone: all networking is this program's, here with httpx."""

import os
import secrets
import time

import httpx

import aioum

deployments = aioum.load_deployments("devnet")
domain, node = deployments.domain, deployments["nodeUrl"].rstrip("/")
wallet = aioum.LocalSigner(os.environ["AIOUM_PRIVATE_KEY"])
http = httpx.Client(headers={"content-type": "application/json"}, timeout=120)


def post(server: str, request: aioum.Request) -> httpx.Response:
    return http.post(server.rstrip("/") + request.path, content=request.body)


# Trust the node only as far as the chain agrees with it.
offer = aioum.read_offers(post(node, aioum.Request.unpaid("wordcount")).content)[0]
listing = post(deployments["rpcUrl"], aioum.offer_query(deployments, offer))
node_key = aioum.check_offer(deployments, offer, listing.content)
nonce = secrets.token_bytes(32)
hello = http.get(node + aioum.hello_path(nonce))
verified = aioum.VerifiedNode(domain, offer.operator, node_key, nonce, hello.content)

# The wallet signs once. Store the session key and payer.save() before the deposit is sent.
session_key = aioum.LocalSigner(secrets.token_bytes(32))
deposit = int(aioum.parse_amount("5 USDC"))
terms = aioum.Terms(
    client=wallet.address,
    service_id=offer.service_id,
    operator=offer.operator,
    asset=deployments.usdc,
    deposit=deposit,
    session_key=session_key.address,
    max_price=offer.price,
    salt=secrets.token_bytes(32),
)
session_id = aioum.session_id(domain, terms)
payer = aioum.Payer(
    verified, session_id, session_key, price=offer.price, deposited=deposit, window=offer.price
)
usdc = aioum.TokenDomain("USD Coin", "2")
authorization = aioum.Authorization(domain, "USDC", terms, usdc, expires=int(time.time()) + 3600)
facilitator = deployments["facilitatorUrl"].rstrip("/")
authorization = authorization.for_facilitator(http.get(f"{facilitator}/health").content)
signature = wallet.sign(authorization.signing_request())
post(facilitator, authorization.signed(signature)).raise_for_status()

request = payer.call("wordcount", {"text": "pay per call"})
reply = post(node, request)
answer = payer.receive(
    request, reply.status_code, reply.headers.get("aioum-receipt"), reply.content
)
print(answer.ending.name, answer.response)

post(node, payer.settle_and_rate(100)).raise_for_status()
