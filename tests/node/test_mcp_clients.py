"""The official MCP clients in front of the node, under both revisions."""

import asyncio
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from devnet import USDC, Devnet, run
from mcp import Client, MCPError
from nodes import Node, running_node
from test_spec_client import Client as Payer

HERE = Path(__file__).parent
STATELESS = "2026-07-28"


@pytest.fixture(scope="module")
def node(devnet: Devnet) -> Iterator[Node]:
    server = [sys.executable, HERE / "mcp_server.py"]
    with running_node(devnet, "--price", "1 USDC", "--", *server) as running:
        yield running


@pytest.fixture
def payment(devnet: Devnet, node: Node) -> dict[str, Any]:
    payer = Payer(devnet, devnet.new_account())
    service = int(payer.get(f"{node.url}/health")["serviceId"])
    terms = payer.terms("usdc") | {"serviceId": service, "operator": node.operator}
    opened = payer.relay("/open/eip3009", payer.eip3009_body(terms, signed=True))
    return payer.payment(int(opened.json()["sessionId"]), USDC)


def check(seen: dict[str, Any]) -> None:
    [add] = [tool for tool in seen["tools"] if tool["name"] == "add"]
    assert (add["description"], add["outputSchema"]["required"]) == (
        "Adds two numbers.",
        ["result"],
    )
    offer = json.loads(seen["unpaid"]["content"][0]["text"])
    assert seen["unpaid"]["isError"]
    assert offer["error"] == "this call needs a payment; a call costs 1 USDC"
    assert {"aioum-voucher": "1000000"}.items() <= {
        entry["scheme"]: entry["amount"] for entry in offer["accepts"]
    }.items()
    assert seen["paid"]["structuredContent"] == {"result": 5}
    assert seen["unknown"] == -32602


@pytest.mark.parametrize(("mode", "revision"), [("auto", STATELESS), ("legacy", "2025-11-25")])
def test_the_python_client(node: Node, payment: dict[str, Any], mode: str, revision: str) -> None:
    async def look() -> dict[str, Any]:
        async with Client(f"{node.url}/mcp", mode=mode) as client:
            assert client.session.protocol_version == revision
            seen = (await client.list_tools()).model_dump(by_alias=True)
            for name, meta in {"unpaid": None, "paid": {"aioum/payment": payment}}.items():
                result = await client.call_tool("add", {"a": 2, "b": 3}, meta=meta)
                seen[name] = result.model_dump(by_alias=True)
            with pytest.raises(MCPError) as unknown:
                await client.call_tool("nothing")
            return seen | {"unknown": unknown.value.code}

    check(asyncio.run(look()))


def test_the_typescript_client(node: Node, payment: dict[str, Any]) -> None:
    ran = run("node", HERE / "mcp_client.mjs", f"{node.url}/mcp", json.dumps(payment))
    check(json.loads(ran.stdout))


def test_the_bare_wire_keeps_its_402(devnet: Devnet, node: Node) -> None:
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "add"}}
    answer = devnet.http.post(f"{node.url}/mcp", json=call)
    assert (answer.status_code, answer.json()["error"]["code"]) == (402, 402)
    assert answer.headers["www-authenticate"].startswith("AIOUMVoucher ")


@pytest.mark.parametrize(
    ("method", "version", "headers", "status", "code"),
    [
        ("tools/call", STATELESS, {"mcp-name": "=?base64?YWRk?="}, 200, None),
        ("tools/call", STATELESS, {"mcp-name": "about"}, 400, -32020),
        ("tools/list", STATELESS, {"mcp-method": "tools/call"}, 400, -32020),
        ("tools/list", "2099-01-01", {}, 400, -32022),
        ("tools/list", None, {"mcp-protocol-version": STATELESS}, 400, -32602),
        ("ping", STATELESS, {}, 404, -32601),
    ],
)
def test_the_stateless_revision_holds_headers_against_the_body(
    devnet: Devnet, node: Node, method, version, headers, status, code
) -> None:
    meta = {"protocolVersion": version, "clientCapabilities": {}}
    meta = {f"io.modelcontextprotocol/{name}": value for name, value in meta.items()}
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"name": "add", "_meta": meta}}
    headers = {"mcp-protocol-version": version, "mcp-method": method} | headers
    answer = devnet.http.post(f"{node.url}/mcp", json=body, headers=headers)
    assert (answer.status_code, answer.json().get("error", {}).get("code")) == (status, code)
