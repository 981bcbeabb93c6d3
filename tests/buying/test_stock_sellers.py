"""The agent pays servers that are built on the official x402 packages."""

import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from devnet import Devnet
from eth_account import Account

import aioum

PRICE = 250_000
COMMANDS = {"python": (sys.executable, "seller.py"), "typescript": ("node", "seller.mjs")}


@contextmanager
def seller(devnet: Devnet, language: str) -> Iterator[tuple[str, str]]:
    """A seller's URL and its account."""
    (program, script), payee = COMMANDS[language], Account.create().address
    arguments = [devnet.facilitator_url, devnet.deployments["usdc"], payee]
    command = [program, Path(__file__).with_name(script), *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().strip(), payee
        finally:
            process.kill()


@pytest.fixture
def agent(devnet: Devnet, monkeypatch: pytest.MonkeyPatch) -> Iterator[aioum.Agent]:
    """It can afford four calls."""
    monkeypatch.setenv("AIOUM_HOME", str(devnet.home))
    with aioum.Agent("devnet", "1 USDC", signer=devnet.new_account()) as agent:
        yield agent


@pytest.mark.parametrize("language", COMMANDS)
def test_http_is_paid_within_the_budget(devnet: Devnet, agent: aioum.Agent, language: str) -> None:
    with seller(devnet, language) as (url, payee):

        def echo(key: str | None = None) -> aioum.Response:
            body, headers = bytes(1 << 20), {"x-mine": "yes"}
            return agent.request(
                "POST", f"{url}/echo", content=body, headers=headers, idempotency_key=key
            )

        first = echo()
        assert first.json() == {"length": 1 << 20, "mine": "yes"}
        assert (int(first.price), first.operator) == (PRICE, payee)
        assert echo(url).content == echo(url).content == first.content

        failed = agent.request("GET", f"{url}/broken")
        assert (failed.status_code, int(failed.price)) == (500, 0)
        echo()
        # The seller could still take the payment for the failed request.
        with pytest.raises(aioum.BudgetExceeded):
            echo()
        assert devnet.balance(payee) == int(agent.spent) == 3 * PRICE


def test_mcp_tools_are_paid_in_their_own_messages(devnet: Devnet, agent: aioum.Agent) -> None:
    with seller(devnet, "python") as (url, payee), ThreadPoolExecutor() as pool:
        free = agent.call(url, "ping", {})
        assert (free.text, int(free.price)) == ("pong", 0)

        cities = ["Oslo", "Lima", "Pune"]
        results = pool.map(lambda city: agent.call(url, "weather", {"city": city}), cities)
        assert [result.text for result in results] == [f"sunny in {city}" for city in cities]
        with pytest.raises(aioum.ToolFailed, match="no such city"):
            agent.call(url, "weather", {"city": ""})
        assert devnet.balance(payee) == int(agent.spent) == 3 * PRICE


def test_the_command_pays_an_mcp_server_behind_a_402(devnet: Devnet) -> None:
    env = devnet.env | {"AIOUM_PRIVATE_KEY": devnet.new_account().key.to_0x_hex()}
    with seller(devnet, "typescript") as (url, payee):
        call = ["call", f"{url}/mcp", "weather", "--budget", "1 USDC"]
        assert devnet.run(*call, env=env).stdout == "sunny\n"
        assert devnet.balance(payee) == PRICE
