"""A FastAPI app that one node sells at several prices."""

import json
import urllib.error
import urllib.request
import uuid
from collections.abc import Iterator
from typing import Any

import httpx
import pytest
from apps import selling, send, serving, x402_payment
from devnet import PATIENCE, Devnet, free_port
from fastapi import FastAPI, Request
from mcp_servers import UNRULY, listening
from nodes import Node, new_agent, running_node

import aioum
import aioum.httpx

KEY = "d41d8cd98f00b204e980"
JWT_HEADER = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9"
JWT = f"{JWT_HEADER}.eyJyb2xlIjoib3BlcmF0b3IifQ.k3Jx9QzT7mWp2LrV8nYc"
GOLD = {"X-Tier": "gold"}
app = FastAPI()
reached: list[str] = []


@app.post("/dear")
@app.post("/reports/full")
def dear(request: Request) -> str:
    reached.append(request.url.path)
    return "the dear answer"


@app.post("/seen")
def seen(request: Request) -> dict[str, Any]:
    assert request.client
    return {"client": request.client.host, "url": str(request.url), "headers": {**request.headers}}


@app.post("/items/")
@app.post("/dearest")
@app.post("/files/{name:path}")
def cheap() -> str:
    return "the cheap answer"


@pytest.fixture(scope="module")
def node(devnet: Devnet) -> Iterator[Node]:
    headers = {"X-Env": "production", "X-Stage": "${STAGE}", "X-Signer": "${SIGNER}"}
    headers["Authorization"] = f"Bearer {JWT}"
    with serving(app) as url:
        by_name = url.replace("127.0.0.1", "localhost")
        services = [
            {"api": url, "price": "0.001 USDC", "headers": headers},
            {"api": f"{url}/dear", "path": "/dear", "price": "0.1 USDC"},
            {"api": f"{by_name}/reports/full", "path": "/premium", "price": "0.1 USDC"},
            {"api": f"{url}?plan=gold", "path": "/gold", "price": "1 USDC", "headers": GOLD},
        ]
        with selling(devnet, *services, STAGE="development", SIGNER=KEY) as node:
            yield node


SPELLINGS = [
    *("/%64ear", "/%2564ear", "/DEAR", "//dear", "/%2Fdear", "/\\dear", "/%5Cdear", "/dear%2F"),
    *("/dear;v=1", "/;v/dear", "/;a%2Fb/dear", "/dear.", "/dear%20", "/dear%0A", "/dear%00"),
    *("/dear%3Fx", "/dear.json", "//host/dear", "/./dear", "/x/../dear", "/x/%2e%2E/dear"),
    *("/x/..;/dear", "/x/.%09./dear", "/%25252525252564ear"),
    *("/reports/full", "/reports/full/", "/reports//full", "/reports%2Ffull", "/Reports/FULL"),
]


def test_no_spelling_of_a_dear_route_is_sold_cheaply_by_x402(devnet: Devnet, node: Node) -> None:
    payer = devnet.new_account()
    before, calls = devnet.balance(payer.address), len(reached)
    for target in SPELLINGS:
        assert send(node, target)[0].status == 400, f"{target} is quoted"
        response, _ = send(node, target, x402_payment(devnet, payer, node, "/dearest"))
        assert response.status == 400, target
    assert (devnet.balance(payer.address), len(reached)) == (before, calls)


def test_a_session_pays_the_price_of_the_route_that_runs(devnet: Devnet, node: Node) -> None:
    with new_agent(devnet) as agent:
        for target in ["/dearest", "/files/dear", "/files/a%2Fb%2525;c", "/files/v1.2/.hidden"]:
            assert agent.request("POST", node.url + target).json() == "the cheap answer"
        for target in ["/%64ear", "/dear%0A", "/reports/full"]:
            response = agent.request("POST", node.url + target)
            assert (response.status_code, int(response.price)) == (400, 0), target
        assert "/premium" in response.text
        for target in ["/dear", "/premium"]:
            assert agent.request("POST", node.url + target).json() == "the dear answer"
        assert str(agent.spent) == "0.204 USDC"


def test_a_buyer_cannot_bring_a_dearer_listings_query_or_header(node: Node) -> None:
    for query, headers, status in [
        ("?plan=gold", {}, 400),
        ("?a=1;PL%41N=G%6Fld", {}, 400),
        ("", GOLD, 400),
        ("", {"X_Tier": "free, Gold"}, 400),
        ("?plan=free", {"X-Tier": "free"}, 402),
    ]:
        assert send(node, f"/dearest{query}", headers)[0].status == status, (query, headers)


def test_a_buyer_cannot_speak_as_the_apps_proxy(devnet: Devnet, node: Node) -> None:
    names = ["X-Forwarded-For", "X_Forwarded_For", "Forwarded", "X-Real-IP", "True-Client-IP"]
    names += ["CF-Connecting-IP", "X-Forwarded-Host", "X-Forwarded-Prefix", "X-Original-URI"]
    names += ["X-HTTP-Method-Override", "Remote-User", "Proxy", "aioum_payer", "X_Env"]
    forged = dict.fromkeys(names, "203.0.113.7") | {"X-Forwarded-Proto": "https", "X-Own": "kept"}
    forged["X-Original-Filename"] = "report.pdf"
    with new_agent(devnet) as agent:
        response = agent.request("POST", f"{node.url}/seen", headers=forged)
    assert "203.0.113.7" not in response.text
    shown = response.json()
    assert (shown["client"], shown["url"][:5]) == ("127.0.0.1", "http:")
    assert (shown["headers"]["x-own"], shown["headers"]["content-length"]) == ("kept", "0")
    assert shown["headers"]["x-original-filename"] == "report.pdf"


def test_only_credentials_are_masked(devnet: Devnet, node: Node) -> None:
    with new_agent(devnet) as agent:
        headers = agent.request("POST", f"{node.url}/seen").json()["headers"]
    shown = [headers[name] for name in ("x-env", "x-stage", "x-signer")]
    assert shown == ["production", "development", "*" * len(KEY)]


def test_another_jwt_than_the_operators_is_not_masked(devnet: Devnet, node: Node) -> None:
    other = f"{JWT_HEADER}.eyJ1cmwiOiJyZXBvcnQucGRmIn0.Zq4Hs6Bd1XvN5tGf0KwE"
    with new_agent(devnet) as agent:
        response = agent.request("POST", f"{node.url}/seen", headers={"X-Link": other})
    headers = response.json()["headers"]
    assert (headers["x-link"], set(headers["authorization"])) == (other, {"*"})


@pytest.mark.parametrize("name", ["idempotency-key", "x_idempotency_key"])
def test_an_idempotency_key_is_its_payers_own(devnet: Devnet, node: Node, name: str) -> None:
    def by_x402(payer, key):
        headers = x402_payment(devnet, payer, node, "/seen") | {name: key}
        return json.loads(send(node, "/seen", headers)[1])["headers"][name]

    alice, bob = devnet.new_account(), devnet.new_account()
    seen = [by_x402(alice, "order-1"), by_x402(alice, "order-2"), by_x402(bob, "order-1")]
    for _ in range(2):
        with new_agent(devnet) as agent:
            response = agent.request("POST", f"{node.url}/seen", headers={name: "order-1"})
        seen.append(response.json()["headers"][name])
    assert len(set(seen)) == len(seen)
    assert {uuid.UUID(key).version for key in seen} == {4}
    assert by_x402(alice, "order-1") == seen[0]


def test_an_api_listing_does_not_reach_an_mcp_server_beside_it(devnet: Devnet, tmp_path) -> None:
    port, config = free_port(), tmp_path / "node.toml"
    config.write_text(f"""service = [
        {{api = "http://127.0.0.1:{port}", path = "/api", price = "0.001 USDC"}},
        {{mcp = "http://localhost:{port}/tools", price = "1 USDC"}},
    ]""")
    options = ["--config", config, "--state-dir", tmp_path, "--devnet-account", "5"]
    with listening([*UNRULY, "json"], port), running_node(devnet, *options) as node:
        for target in ["/api/tools", "/api/tools/", "/api/%74ools"]:
            response, body = send(node, target)
            assert (response.status, b"under /mcp" in body) == (400, True), target
        assert send(node, "/api/toolshed")[0].status == 402


def test_a_missing_slash_is_paid_for_once(devnet: Devnet, node: Node) -> None:
    with new_agent(devnet) as agent:
        with httpx.Client(transport=aioum.httpx.Transport(agent), follow_redirects=True) as client:
            assert client.post(f"{node.url}/items").json() == "the cheap answer"
        assert str(agent.spent) == "0.001 USDC"


@pytest.mark.parametrize("path", ["/dearest", "/mcp"])
def test_stock_clients_are_told_that_100_mb_are_too_large(node: Node, path: str) -> None:
    megabyte = bytes(1_000_000)
    with pytest.raises(urllib.error.HTTPError) as refusal:
        urllib.request.urlopen(node.url + path, megabyte * 100, PATIENCE)
    with refusal.value:
        assert "too large" in json.load(refusal.value)["error"]["message"]
    chunks = (megabyte for _ in range(100))
    chunked = httpx.post(node.url + path, content=chunks, timeout=PATIENCE, trust_env=False)
    assert chunked.status_code == 413


def test_an_agent_is_told_that_100_mb_are_too_large(devnet: Devnet, node: Node) -> None:
    with new_agent(devnet) as agent:
        for spent in (0, 1000):
            try:
                words = agent.request("POST", f"{node.url}/dearest", content=bytes(10**8)).text
            except aioum.Refused as refusal:
                words = str(refusal)
            assert "too large" in words
            assert int(agent.spent) == spent
            agent.request("POST", f"{node.url}/dearest")
