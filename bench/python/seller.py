"""An echo in FastAPI: `unpaid`, and `paid` behind x402's middleware. uvicorn serves each."""

import os

from fastapi import FastAPI
from x402 import x402ResourceServer
from x402.http import FacilitatorConfig, HTTPFacilitatorClient, PaymentOption
from x402.http.middleware.fastapi import payment_middleware
from x402.http.types import RouteConfig
from x402.mechanisms.evm.exact import ExactEvmServerScheme

NETWORK = "eip155:84532"


async def echo(body: dict[str, str]) -> dict[str, str]:
    return body


unpaid, paid = FastAPI(), FastAPI()
for app in (unpaid, paid):
    app.post("/echo")(echo)

server = x402ResourceServer(HTTPFacilitatorClient(FacilitatorConfig(url=os.environ["FACILITATOR"])))
server.register(NETWORK, ExactEvmServerScheme())
option = PaymentOption(scheme="exact", pay_to="0x" + "04" * 20, price="$0.001", network=NETWORK)
paid.middleware("http")(payment_middleware({"POST /echo": RouteConfig(option)}, server))
