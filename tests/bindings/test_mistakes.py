"""What a new user gets wrong, and what the error then says."""

import dataclasses
import json
import threading
from contextlib import contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from devnet import USDC, environment, free_port, run, running_devnet
from market import API, ORACLES

import aioum

QUESTION = {"question": "why?"}


@pytest.fixture
def devnet(market):
    return market.devnet


@pytest.fixture
def agent(account):
    with aioum.Agent("devnet", "90 USDC", signer=account) as agent:
        yield agent


@contextmanager
def free_failure(error, *words):
    """Expects an error that has these words, says that it was free, and then what to do."""
    with pytest.raises(error) as raised:
        yield
    message = str(raised.value)
    assert [word for word in [*words, "nothing was billed; "] if word not in message] == [], message
    assert "os error" not in message


@contextmanager
def seller_taking(offer):
    """An x402 seller that only ever asks to be paid."""
    body = json.dumps({"x402Version": 2, "accepts": [offer]}).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(402)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_listing_needs_no_tool_or_path(agent, market):
    ann, bob = (agent.search(tool="ask", operator=market.operators[n])[0] for n in ("ann", "bob"))
    assert agent.call(ann, QUESTION).text == agent.call(ann, arguments=QUESTION).text == "42"
    assert agent.call_best([ann, bob], QUESTION, timeout=timedelta(minutes=2)).text == "42"
    assert agent.call(dataclasses.replace(ann, tool="name")).text == "ann"

    (api,) = agent.search(category=API)
    assert "kinds" in agent.request("GET", api, "/supported").json()
    assert (
        "kinds" in agent.request("GET", dataclasses.replace(api, apis={"/supported": None})).json()
    )
    with pytest.raises(aioum.InvalidArgument, match="use request"):
        agent.call(api, QUESTION)
    with pytest.raises(aioum.InvalidArgument, match="use call"):
        agent.request("GET", ann)


def test_a_misspelt_name_is_answered_with_the_right_ones(agent, devnet):
    with free_failure(aioum.UnknownTool, '"ecko"', "echo and wordcount"):
        agent.call(devnet.node_url, "ecko")
    for target in (ORACLES, agent.search(tool="ask")[0]):
        with free_failure(aioum.UnknownTool, "ask, attach and name"):
            agent.call(target, "aks", QUESTION)
    with free_failure(aioum.NoRoute, "mcp:orakel", ORACLES):
        agent.call("mcp:orakel", "ask", QUESTION)
    with free_failure(aioum.NoRoute, "service 99"):
        agent.call("listing:99", "ask", QUESTION)
    with free_failure(aioum.Unreachable, "nothing listens there"):
        agent.call(f"127.0.0.1:{free_port()}", "ask")
    with free_failure(aioum.Unreachable, "http://"):
        agent.call(devnet.node_url.replace("http", "https"), "echo")
    with pytest.raises(aioum.InvalidArgument, match="it is a path"):
        agent.request("GET", "/localhost")


def test_a_seller_that_takes_something_else_is_not_called_untrusted(agent, account, devnet):
    listing = agent.search(tool="ask")[0]
    agent.call(listing, QUESTION)
    url = agent.close()[0].url
    with aioum.Agent("devnet", "5 USDT", signer=account) as tether:
        for target in (url, ORACLES, f"listing:{listing.service_id}"):
            with free_failure(aioum.UnsupportedOffer, "USDC", "USDT"):
                tether.call(target, "ask", QUESTION)

        usdc = devnet.deployments["usdc"]
        offer = {"scheme": "exact", "network": "eip155:31337", "asset": usdc, "amount": "1"}
        offer |= {"payTo": listing.operator, "maxTimeoutSeconds": 60}
        for change, words in [
            ({}, "USDC on devnet"),
            ({"scheme": "upto"}, '"upto"'),
            ({"network": "eip155:8453"}, "on base"),
        ]:
            with seller_taking(offer | change) as url, free_failure(aioum.UnsupportedOffer, words):
                tether.request("GET", url)
    assert devnet.balance(account.address, "usdt") == 1000 * USDC


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda agent: agent.call(ORACLES, QUESTION), "give the tool's name"),
        (lambda agent: agent.call([ORACLES], "ask"), "a target is one URL"),
        (lambda agent: agent.call(ORACLES, "ask", ["why?"]), "arguments is a mapping"),
        (lambda agent: agent.call(ORACLES, "ask", timeout="30s"), "timeout is a number"),
        (lambda agent: agent.call(ORACLES, "ask", idempotency_key=17), "idempotency_key is a str"),
        (lambda agent: agent.request("POST", API, content=QUESTION), "give json="),
        (lambda agent: agent.request("GET", API, headers={"age": 7}), "the header 'age'"),
        (lambda agent: agent.search(limit=-1), "limit cannot be -1"),
        (lambda agent: agent.dispute(None, "lie.json"), "no session paid"),
        (lambda _: aioum.Agent("devnet", "1 USDC", signer="gone.json"), "cannot read the keystore"),
    ],
)
def test_a_wrong_argument_is_named(agent, mistake, words):
    with pytest.raises((TypeError, ValueError), match=words):
        mistake(agent)


def test_an_agent_is_told_that_its_devnet_is_gone(aioum_bin, tmp_path):
    def told_so():
        return pytest.raises(aioum.ChainFailed, match=r"restarted.*make a new agent")

    with running_devnet(aioum_bin, tmp_path) as old:
        agent = aioum.Agent(
            tmp_path / "devnet/deployments.json", "5 USDC", state_dir=tmp_path / "a"
        )
        agent.call(old.node_url, "echo", {"text": "a"})
    with told_so():
        agent.search("echo")

    env, same_port = environment(tmp_path), old.rpc_url.rstrip("/").rpartition(":")[2]
    try:
        run(aioum_bin, "devnet", "up", "--port", same_port, "--free-ports", env=env)
        with told_so():
            agent.call(old.node_url, "wordcount", {"text": "b"})
    finally:
        run(aioum_bin, "devnet", "down", env=env)
    with told_so():
        agent.close()
