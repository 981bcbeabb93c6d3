"""A FastAPI app behind a node, and the ways to buy from it."""

import http.client
import json
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from devnet import PATIENCE, Devnet, until
from eth_account.signers.local import LocalAccount
from fastapi import FastAPI
from nodes import Node, running_node
from x402 import x402ClientSync
from x402.http import decode_payment_required_header, encode_payment_signature_header
from x402.mechanisms.evm.exact import ExactEvmClientScheme

NETWORK = "eip155:31337"


@contextmanager
def serving(app: FastAPI) -> Iterator[str]:
    """Runs the app in uvicorn on its defaults, and gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            until(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


@contextmanager
def selling(devnet: Devnet, *services: dict[str, Any], **env: str) -> Iterator[Node]:
    """A node with these services. Each is the keys of its table in the file."""

    def toml(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
        return json.dumps(value)

    config = devnet.home / "node.toml"
    config.write_text(f"service = [{', '.join(map(toml, services))}]")
    with running_node(devnet, "--config", config, env=devnet.env | env) as node:
        yield node


def send(
    node: Node, target: str, headers: dict[str, str] | None = None, body: bytes = b""
) -> tuple[http.client.HTTPResponse, bytes]:
    """POSTs to the target exactly as it is spelt, which most clients would not."""
    connection = http.client.HTTPConnection(urlsplit(node.url).netloc, timeout=PATIENCE)
    try:
        connection.request("POST", target, body, headers or {})
        response = connection.getresponse()
        return response, response.read()
    finally:
        connection.close()


def x402_payment(devnet: Devnet, payer: LocalAccount, node: Node, target: str) -> dict[str, str]:
    """The header that the official client makes to pay the price of `target`."""
    client = x402ClientSync()
    client.register(NETWORK, ExactEvmClientScheme(payer))
    asset = {"network": NETWORK, "asset": devnet.deployments["usdc"]}
    client.set_spend_controls({"allowed_assets": [asset]})
    demand = decode_payment_required_header(send(node, target)[0].headers["payment-required"])
    payment = client.create_payment_payload(demand)
    return {"payment-signature": encode_payment_signature_header(payment)}
