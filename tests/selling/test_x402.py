"""The official x402 packages against the node and the facilitator."""

import json
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pytest
from devnet import ROOT, USDC, Devnet, run, running_devnet
from eth_account import Account
from nodes import Node, running_node
from x402 import ResourceConfig, x402ClientSync, x402ResourceServerSync
from x402.http import FacilitatorConfig, HTTPFacilitatorClientSync
from x402.mechanisms.evm.exact import ExactEvmClientScheme, ExactEvmServerScheme
from x402.schemas import AssetAmount

HERE = Path(__file__).parent
NETWORK = "eip155:31337"
PRICE = USDC // 100
BUYERS = {"python": [sys.executable, HERE / "buyer.py"], "typescript": ["node", HERE / "buyer.mjs"]}

# Its tool has an output schema, which the TypeScript client holds even an offer against.
MCP_SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("adder")

@server.tool()
def add(a: int, b: int) -> int:
    return a + b

server.run()
"""


class Shouter(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(500 if body == b"fail" else 200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.upper())

    def log_message(self, *_: Any) -> None:
        pass


@pytest.fixture(scope="module")
def chain(aioum_bin: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Devnet]:
    """Its own, since other tests count on what the shared one lists."""
    with running_devnet(aioum_bin, tmp_path_factory.mktemp("home")) as running:
        yield running


@pytest.fixture(scope="module")
def node(chain: Devnet) -> Iterator[Node]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Shouter) as api:
        threading.Thread(target=api.serve_forever, daemon=True).start()
        (server := chain.home / "server.py").write_text(MCP_SERVER)
        (config := chain.home / "node.toml").write_text(
            f"""
            [[service]]
            price = "0.01 USDC"
            api = "http://127.0.0.1:{api.server_port}"

            [[service]]
            price = "0.01 USDC"
            command = {json.dumps([sys.executable, str(server)])}
            """
        )
        try:
            with running_node(chain, "--config", config) as started:
                yield started
        finally:
            api.shutdown()


def buy(chain: Devnet, buyer: str, seller: str, **order: Any) -> tuple[str, int]:
    """What a new account is answered, and what that cost it. All of it went to `seller`."""
    account, before = chain.new_account(USDC), chain.balance(seller)
    order |= {"key": account.key.to_0x_hex(), "usdc": chain.deployments["usdc"]}
    env = chain.env | {"PYTHONPATH": str(ROOT / ".build/mcp1")}
    bought = json.loads(run(*BUYERS[buyer], input=json.dumps(order), env=env).stdout)
    paid, settlement = USDC - chain.balance(account.address), bought["settlement"]
    assert chain.balance(seller) - before == paid
    assert bool(settlement) == bool(paid)
    if settlement:
        receipt = chain.rpc("eth_getTransactionReceipt", settlement["transaction"])
        assert (settlement["payer"], receipt["status"]) == (account.address, "0x1")
    return bought["text"], paid


@pytest.mark.parametrize("buyer", BUYERS)
def test_a_stock_client_pays_for_an_api_unless_it_fails(
    chain: Devnet, node: Node, buyer: str
) -> None:
    url = f"{node.url}/shout"
    assert buy(chain, buyer, node.operator, url=url, body="hello") == ("HELLO", PRICE)
    assert buy(chain, buyer, node.operator, url=url, body="fail") == ("FAIL", 0)


@pytest.mark.parametrize("buyer", BUYERS)
def test_a_stock_client_pays_for_a_tool_with_an_output_schema_unless_it_fails(
    chain: Devnet, node: Node, buyer: str
) -> None:
    url = f"{node.url}/mcp"
    listed = chain.http.post(url, json={"id": 1, "method": "tools/list"}).json()
    assert "outputSchema" in listed["result"]["tools"][0]
    call = {"seller": node.operator, "url": url, "tool": "add"}
    assert buy(chain, buyer, **call, arguments={"a": 2, "b": 3}) == ("5", PRICE)
    assert buy(chain, buyer, **call, arguments={"a": "two"})[1] == 0


def test_the_demo_node_takes_exact_payments_and_another_may_decline_them(chain: Devnet) -> None:
    operator = chain.http.get(f"{chain.node_url}/health").json()["operator"]
    params = {"name": "wordcount", "arguments": {"text": "pay per call"}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    url = f"{chain.node_url}/mcp"
    text, paid = buy(chain, "typescript", operator, url=url, body=json.dumps(call))
    assert (json.loads(text)["result"]["content"][0]["text"], paid) == ("3", USDC)

    with running_node(chain, "--demo", "--sessions-only", "--devnet-account", "5") as other:
        offers = chain.http.post(f"{other.url}/mcp", json=call).json()["accepts"]
    assert [offer["scheme"] for offer in offers] == ["aioum-voucher"]


def test_a_stock_seller_verifies_and_settles_through_the_facilitator(chain: Devnet) -> None:
    account, seller, usdc = (
        chain.new_account(USDC),
        Account.create().address,
        chain.deployments["usdc"],
    )
    client = x402ClientSync().register(NETWORK, ExactEvmClientScheme(account))
    client.set_spend_controls({"allowed_assets": [{"network": NETWORK, "asset": usdc}]})
    price = AssetAmount(amount=str(PRICE), asset=usdc, extra={"name": "USD Coin", "version": "2"})
    with HTTPFacilitatorClientSync(FacilitatorConfig(url=chain.facilitator_url)) as facilitator:
        server = x402ResourceServerSync(facilitator).register(NETWORK, ExactEvmServerScheme())
        server.initialize()
        config = ResourceConfig(scheme="exact", network=NETWORK, pay_to=seller, price=price)
        [offer] = server.build_payment_requirements(config)
        payment = client.create_payment_payload(server.create_payment_required_response([offer]))

        assert server.verify_payment(payment, offer).is_valid
        settled = server.settle_payment(payment, offer)
        assert settled.success
        assert server.settle_payment(payment, offer).transaction == settled.transaction
        assert not server.verify_payment(payment, offer).is_valid
    assert chain.balance(seller) == PRICE
