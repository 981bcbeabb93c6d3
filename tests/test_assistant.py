"""`aioum mcp`, with the official client, and `aioum call` with a category."""

import asyncio
import json
import signal
import subprocess

import pytest
from devnet import PATIENCE, USDC
from market import API, ORACLES
from mcp import Client, StdioServerParameters
from proxy import proxy_to

ASK = {"target": ORACLES, "tool": "ask", "arguments": {"question": "why?"}}


class Payer:
    def __init__(self, market):
        self.devnet, self.account = market.devnet, market.devnet.new_account()
        self.env = self.devnet.env | {"AIOUM_PRIVATE_KEY": self.account.key.to_0x_hex()}

    def outlay(self):
        """In USDC, with what is in escrow."""
        return 1000 - self.devnet.balance(self.account.address) / USDC

    def assist(self, conversation, *flags, **options):
        program = str(self.devnet.program)
        server = StdioServerParameters(command=program, args=["mcp", *flags], env=self.env)

        async def main():
            async with Client(server, read_timeout_seconds=PATIENCE, **options) as client:
                await conversation(client)

        asyncio.run(main())
        # The client kills a server that takes over four seconds to settle, as a busy machine may.
        self.devnet.run("sessions", "recover", env=self.env)


@pytest.fixture
def payer(market):
    return Payer(market)


async def refusal(client, name, arguments):
    result = await client.call_tool(name, arguments)
    assert result.is_error, result
    return result.content[0].text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_an_assistant_searches_pays_and_runs_out(payer, mode):
    async def conversation(client):
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        free = {name for name, tool in tools.items() if tool.annotations.read_only_hint}
        assert (set(tools) - free, free) == ({"call", "request"}, {"search", "budget"})
        found = await client.call_tool("search", {"query": "count words"})
        listing = found.structured_content["listings"][0]
        call = {"target": listing["target"], "tool": listing["tool"], "idempotency_key": mode}
        for _ in range(2):
            result = await client.call_tool("call", call | {"arguments": {"text": "a b c"}})
            texts = [part.text for part in result.content]
            assert texts == ["3", "This cost 1 USDC. 2 USDC of the budget is left."]
        assert "not paid" in await refusal(client, "call", ASK | {"arguments": {"question": ""}})
        assert not (await client.call_tool("call", ASK)).is_error
        get = {"target": API, "method": "GET", "path": "/supported"}
        body, bill = (await client.call_tool("request", get)).content
        assert body.text.startswith("HTTP 200\n\n{")
        assert bill.text.startswith("This cost 1 USDC.")
        assert "budget of 3 USDC" in await refusal(client, "call", ASK)
        assert (await client.call_tool("budget")).structured_content["remaining"] == "0 USDC"

    payer.assist(conversation, "--budget", "3 USDC", mode=mode)
    assert payer.outlay() == 3


def test_no_words_lift_the_limits(payer, market):
    async def conversation(client):
        for extra in ("budget", "max_price"):
            assert "unknown field" in await refusal(client, "call", ASK | {extra: "9 USDC"})
            assert "unknown field" in await refusal(client, "budget", {extra: "9 USDC"})
        for target in (ORACLES, f"{ORACLES}@{market.operators['ann']}", dear):
            assert "0.5 USDC" in await refusal(client, "call", ASK | {"target": target})
        found = await client.call_tool("search", {"query": "answer"})
        assert found.structured_content == {"listings": []}
        assert (await client.call_tool("budget")).structured_content["max_price"] == "0.5 USDC"

    listing = json.loads(market.devnet.run("search", "--tool", "ask", "--json").stdout)["listings"][
        0
    ]
    dear = f"listing:{listing['serviceId']}:{listing['operator']}:9USDC"
    payer.assist(conversation, "--budget", "5 USDC", "--max-price", "0.5 USDC")
    assert payer.outlay() == 0


def test_no_url_from_the_model_or_a_seller_is_fetched(payer, market):
    async def conversation(client):
        host = private.url.removeprefix("http://")
        urls = [private.url, host, f"a:b@{host}", f"{host}?a:b", f"http:{host}", f"{host}#a:b"]
        for url in urls:
            assert "no URL" in await refusal(client, "call", ASK | {"target": url})
            get = {"target": url, "method": "GET", "path": "/health"}
            assert "no URL" in await refusal(client, "request", get)
        for path in (f"//{host}/health", f"@{host}/health", private.url):
            await refusal(client, "request", {"target": API, "method": "GET", "path": path})
        attach = ASK | {"tool": "attach", "arguments": {"link": private.url}}
        result = await client.call_tool("call", attach)
        assert [part.type for part in result.content] == ["image", "text", "text"]

    with proxy_to(market.devnet.node_url) as private:
        any_request = private.trap("")
        any_request.release()
        payer.assist(conversation, "--budget", "5 USDC")
        assert not any_request.reached.is_set()


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("calls", [0, 1])
def test_it_settles_however_it_is_stopped(payer, ending, calls):
    command = [payer.devnet.program, "mcp", "--budget", "30 USDC"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=payer.env, text=True, **pipes) as server:

        def ask(method, params):
            message = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(message), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())["result"]

        try:
            ask("ping", {})
            if calls:
                hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
                ask("initialize", hello | {"clientInfo": {"name": "test", "version": "1"}})
                assert not ask("tools/call", {"name": "call", "arguments": ASK})["isError"]
                assert payer.outlay() == 10
            server.send_signal(ending) if ending else server.stdin.close()
            assert server.wait(PATIENCE) == 0
        finally:
            server.kill()
    assert payer.outlay() == calls


def test_the_call_command_takes_a_category(payer, market):
    def call(target, **options):
        words = ["call", target, "name", "--budget", "1 USDC"]
        return payer.devnet.run(*words, env=payer.env, **options)

    assert call(ORACLES).stdout.strip() in market.operators
    assert call(f"{ORACLES}@{market.operators['bob']}").stdout == "bob\n"
    assert "mcp:nothing cannot be bought" in call("mcp:nothing", check=False).stderr
    assert payer.outlay() == 2
