"""What one payer leaves in an MCP server, no other can reach."""

import json
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from devnet import PATIENCE, Devnet, until
from mcp_servers import FASTMCP, UNRULY, sold
from nodes import new_agent, running_node
from x402 import x402ClientSync
from x402.mechanisms.evm.exact import ExactEvmClientScheme
from x402.schemas import PaymentRequired

import aioum

PRICE = ["--price", "0.01 USDC"]
NETWORK = "eip155:31337"
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def agent_of(devnet: Devnet, account) -> aioum.Agent:
    network, folder = devnet.home / "devnet/deployments.json", tempfile.mkdtemp(dir=devnet.home)
    return aioum.Agent(str(network), "10 USDC", signer=account.key.hex(), state_dir=folder)


def recall_by_x402(devnet: Devnet, url: str, account, claims_to_be=None):
    def post(meta):
        request = {"id": 1, "method": "tools/call", "params": {"name": "recall", "_meta": meta}}
        headers = {"mcp-protocol-version": "2025-11-25"}
        return devnet.http.post(f"{url}/mcp", json=request, headers=headers).json()["result"]

    client = x402ClientSync()
    client.register(NETWORK, ExactEvmClientScheme(account))
    usdc = {"network": NETWORK, "asset": devnet.deployments["usdc"]}
    client.set_spend_controls({"allowed_assets": [usdc]})
    required = PaymentRequired.model_validate_json(post({})["content"][0]["text"])
    payment = client.create_payment_payload(required).model_dump(by_alias=True, exclude_none=True)
    payment["payload"]["authorization"]["from"] = (claims_to_be or account).address
    return post({"x402/payment": payment})["content"][0]["text"]


def pid_of(agent: aioum.Agent, url: str, how: str = "pid", **more) -> int:
    return int(agent.call(url, "act", {"how": how, **more}, timeout=PATIENCE).text)


def is_running(pid: int) -> bool:
    return Path(f"/proc/{pid}").exists()


@pytest.mark.parametrize("over_http", [False, True], ids=["stdio", "http"])
def test_a_note_is_its_payer_s_however_that_pays(devnet: Devnet, over_http: bool) -> None:
    alice, bob = devnet.new_account(), devnet.new_account()
    with sold(FASTMCP, over_http) as server, running_node(devnet, *PRICE, *server) as node:
        with agent_of(devnet, alice) as agent:
            agent.call(node.url, "remember", {"note": "mine"})
        with agent_of(devnet, bob) as agent:
            assert agent.call(node.url, "recall", {}).text == "nothing"
        with agent_of(devnet, alice) as in_a_new_session:
            assert in_a_new_session.call(node.url, "recall", {}).text == "mine"
        assert recall_by_x402(devnet, node.url, alice) == "mine"
        assert recall_by_x402(devnet, node.url, bob) == "nothing"
        forged = recall_by_x402(devnet, node.url, bob, claims_to_be=alice)
        assert "signature" in json.loads(forged)["error"]


def test_an_operator_may_declare_a_server_shared(devnet: Devnet) -> None:
    with (
        running_node(devnet, *PRICE, "--shared", "--", *UNRULY) as node,
        new_agent(devnet) as alice,
        new_agent(devnet) as bob,
    ):
        first = pid_of(alice, node.url)
        assert pid_of(bob, node.url) == first
        with pytest.raises(aioum.ToolFailed, match="exit status: 3"):
            pid_of(bob, node.url, "exit")
        assert pid_of(alice, node.url) == pid_of(bob, node.url) != first


@needs_proc
def test_at_the_cap_a_process_is_ended_and_never_handed_on(devnet: Devnet) -> None:
    options = [*PRICE, "--max-payers", "2", "--", *UNRULY]
    with running_node(devnet, *options) as node, ExitStack() as stack:
        regular, crasher, *crowd = (stack.enter_context(new_agent(devnet)) for _ in range(4))
        kept = pid_of(regular, node.url)
        for agent, how in [(crowd[0], "fail"), (crowd[1], "fail"), *[(crasher, "exit")] * 3]:
            with pytest.raises(aioum.ToolFailed):
                pid_of(agent, node.url, how)
        assert pid_of(regular, node.url) == kept, "calls that cost nothing must displace nobody"

        pids = [kept, *(pid_of(agent, node.url) for agent in [*crowd, regular])]
        assert len(set(pids)) == 4
        assert list(map(is_running, pids)) == [False, False, True, True]
    assert not any(map(is_running, pids))


def test_a_payer_that_never_pauses_keeps_nobody_out(devnet: Devnet) -> None:
    options = [*PRICE, "--max-payers", "1", "--", *UNRULY]
    started, done = threading.Event(), threading.Event()
    with (
        running_node(devnet, *options) as node,
        new_agent(devnet, "100 USDC") as hog,
        new_agent(devnet) as newcomer,
        ThreadPoolExecutor(4) as threads,
    ):

        def hold():
            pids = set()
            while not done.is_set():
                pids.add(pid_of(hog, node.url, "sleep", seconds=0.2))
                started.set()
            return pids

        held = [threads.submit(hold) for _ in range(4)]
        try:
            assert started.wait(PATIENCE)
            own = pid_of(newcomer, node.url)
        finally:
            done.set()
        assert not any(own in pids.result() for pids in held)


@needs_proc
def test_an_idle_process_ends_and_a_spare_is_ready(devnet: Devnet) -> None:
    options = [*PRICE, "--payer-timeout", "1s", "--", *UNRULY]
    with running_node(devnet, *options) as node, new_agent(devnet) as agent:

        def children():
            lists = Path(f"/proc/{node.process.pid}/task").glob("*/children")
            return {int(pid) for path in lists for pid in path.read_text().split()}

        first = pid_of(agent, node.url)
        spare = until(lambda: not is_running(first) and children())
        assert {pid_of(agent, node.url)} == spare
