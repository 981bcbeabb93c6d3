"""Upstreams that are down, restart, hang or talk nonsense."""

import json
import os
import signal
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from devnet import Devnet, free_port, until
from mcp_servers import FASTMCP, OFFICIAL, TYPESCRIPT, UNRULY, listening, sold
from nodes import Node, new_agent, running_node

import aioum

PRICE = ["--price", "0.01 USDC"]
SERVICE = '[[service]]\nprice = "0.01 USDC"\n'
UNREADABLE = {
    "half an emoji": "hex escape",
    "nan": "not valid JSON",
    "latin-1": "(UTF-8|utf8)",
    "control character": "control character",
    "cut short": "not valid JSON",
    "no object": "expected a map",
    "no content": "`content`",
    "too deep": "recursion limit",
    "too long": "longer than",
}


def down(devnet: Devnet, node: Node) -> dict[str, str]:
    health = devnet.http.get(f"{node.url}/health").json()
    return {outage["service"]: outage["error"] for outage in health.get("down", [])}


def config(folder: Path, *services: str) -> list[str]:
    (folder / "node.toml").write_text("".join(f"{SERVICE}{text}\n" for text in services))
    return ["--config", str(folder / "node.toml"), "--state-dir", str(folder)]


@contextmanager
def answering(port: int, status: int, body: bytes = b""):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers["content-length"] or 0))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_OPTIONS = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


@pytest.mark.parametrize("transport", ["stdio", "json", "events"])
def test_a_reply_that_does_not_parse_is_a_free_error(devnet: Devnet, transport: str) -> None:
    over_http = transport != "stdio"
    with (
        sold([*UNRULY, transport] if over_http else UNRULY, over_http) as server,
        running_node(devnet, *PRICE, *server) as node,
        new_agent(devnet) as agent,
    ):
        pid = agent.call(node.url, "act", {"how": "pid"}).text
        for how, cause in UNREADABLE.items():
            with pytest.raises(aioum.ToolFailed, match=f"reply.*{cause}"):
                agent.call(node.url, "act", {"how": how})
        assert agent.call(node.url, "act", {"how": "pid"}).text == pid
        assert str(agent.spent) == "0.02 USDC"


def test_junk_is_skipped_a_log_is_masked_and_arguments_pass_as_sent(devnet: Devnet) -> None:
    options = [*PRICE, "--env", "TOKEN=sk-4f9a77c01be2", "--", *UNRULY]
    with running_node(devnet, *options) as node, new_agent(devnet) as agent:
        assert agent.call(node.url, "act", {"how": "junk"}).text.isdigit()
        agent.call(node.url, "act", {"how": "log"})
        until(lambda: "using ***" in node.log)
        assert all(json.loads(line) for line in node.log.splitlines())
        arguments = '{"z": 1,\n"how": "echo"}'
        echo = devnet.run("call", "--budget", "1 USDC", node.url, "act", arguments).stdout
        assert '{"z":1,"how":"echo"}' in echo.replace(" ", "")


@pytest.mark.parametrize("over_http", [False, True], ids=["stdio", "http"])
def test_the_typescript_sdk_s_half_emoji_is_a_free_error(devnet: Devnet, over_http: bool) -> None:
    with (
        sold(TYPESCRIPT, over_http) as server,
        running_node(devnet, *PRICE, *server) as node,
        new_agent(devnet) as agent,
    ):
        assert agent.call(node.url, "count", {}).text == "1"
        with pytest.raises(aioum.ToolFailed, match=r"cannot be read.*not billed"):
            agent.call(node.url, "cut", {})
        assert agent.call(node.url, "count", {}).text == "2"


@pytest.mark.parametrize(
    ("server", "tool"), [(FASTMCP, "recall"), (TYPESCRIPT, "count")], ids=["404", "400"]
)
def test_a_restart_costs_no_call_and_an_outage_shows(devnet: Devnet, server, tool: str) -> None:
    port = free_port()
    with ExitStack() as first_run:
        first_run.enter_context(listening(server, port))
        options = [*PRICE, "--category", "mcp:it", "--mcp", f"http://127.0.0.1:{port}/mcp"]
        with running_node(devnet, *options) as node, new_agent(devnet) as agent:
            fresh = agent.call(node.url, tool, {}).text
            first_run.close()
            with listening(server, port):
                assert agent.call(node.url, tool, {}).text == fresh
            with pytest.raises(aioum.ToolFailed, match=r"cannot be reached.*not billed"):
                agent.call(node.url, tool, {})
            with answering(port, 502):
                with pytest.raises(aioum.ToolFailed, match="HTTP 502"):
                    agent.call(node.url, tool, {})
                until(lambda: "502" in down(devnet, node).get("mcp:it", ""))
                assert devnet.http.get(f"{node.url}/health").status_code == 503
            with listening(server, port):
                assert agent.call(node.url, tool, {}).text == fresh
                until(lambda: not down(devnet, node))
            assert str(agent.spent) == "0.03 USDC"


def test_a_server_that_its_wrapper_has_restarted_is_replaced(devnet: Devnet) -> None:
    twice = ["sh", "-c", '"$@" || "$@"', "sh", *FASTMCP]
    with running_node(devnet, *PRICE, "--", *twice) as node, new_agent(devnet) as agent:
        first = int(agent.call(node.url, "pid", {}).text)
        os.kill(first, signal.SIGKILL)
        until(lambda: not Path(f"/proc/{first}").exists())
        with pytest.raises(aioum.ToolFailed, match=r"lost its session.*not billed") as failure:
            agent.call(node.url, "pid", {})
        assert "_meta" not in json.loads(failure.value.json)
        assert int(agent.call(node.url, "pid", {}).text) != first
        assert str(agent.spent) == "0.02 USDC"


def test_arguments_that_a_server_finds_too_large_are_the_caller_s_fault(devnet: Devnet) -> None:
    with (
        sold(FASTMCP, over_http=True) as server,
        running_node(devnet, *PRICE, *server) as node,
        new_agent(devnet) as agent,
    ):
        agent.call(node.url, "remember", {"note": "short"})
        with pytest.raises(aioum.ToolFailed, match="too large") as failure:
            agent.call(node.url, "remember", {"note": "x" * 4_300_000})
        assert json.loads(failure.value.json)["_meta"] == {"aioum/fault": "caller"}
        assert agent.call(node.url, "recall", {}).text == "short"


def test_a_process_that_hangs_is_replaced(devnet: Devnet) -> None:
    options = [*PRICE, "--call-timeout", "4s", "--", *UNRULY]
    with running_node(devnet, *options) as node, new_agent(devnet) as agent:
        hung = int(agent.call(node.url, "act", {"how": "pid"}).text)
        os.kill(hung, signal.SIGSTOP)
        with pytest.raises(aioum.ToolFailed, match="did not answer"):
            agent.call(node.url, "act", {"how": "pid"})
        assert int(agent.call(node.url, "act", {"how": "pid"}).text) != hung
    assert not Path(f"/proc/{hung}").exists()


def test_services_that_are_down_at_the_start_are_sold_later(devnet: Devnet, tmp_path: Path) -> None:
    mcp, model, api, ready = free_port(), free_port(), free_port(), tmp_path / "ready"
    options = config(
        tmp_path,
        f'mcp = "http://127.0.0.1:{mcp}/mcp"',
        f"command = {json.dumps([*UNRULY, 'unless', str(ready)])}",
        f'model = "http://127.0.0.1:{model}/v1"',
        f'api = "http://127.0.0.1:{api}"\npath = "/weather"',
        "demo = true",
    )
    options += ["--devnet-account", "9"]

    @contextmanager
    def all_up():
        with (
            listening(OFFICIAL, mcp),
            answering(model, 200, b'{"data": [{"id": "small"}]}'),
            answering(api, 404),
        ):
            ready.touch()
            yield
            ready.unlink()

    def services(node):
        listed = devnet.http.get(f"{node.url}/services").json()
        return [(one["category"], one["serviceId"], one["descriptorURI"]) for one in listed]

    def transactions(node):
        return devnet.rpc("eth_getTransactionCount", node.operator, "latest")

    port = free_port()
    with running_node(devnet, *options, port=port) as node, new_agent(devnet) as agent:
        assert agent.call(node.url, "echo", {"text": "hi"}).text == "hi"
        assert devnet.http.get(f"{node.url}/health").status_code == 200
        until(lambda: "exit status: 1" in down(devnet, node)["service 2"])
        assert list(down(devnet, node)) == ["api:weather", "service 1", "service 2", "service 3"]
        assert "the database is away" in node.log
        assert "service 3" in devnet.http.post(f"{node.url}/v1/chat/completions").text
        with all_up():
            until(lambda: not down(devnet, node))
            assert agent.call(node.url, "add", {"a": 2, "b": 3}).text == "5"
            assert agent.call(node.url, "act", {"how": "pid"}).text.isdigit()
            assert devnet.http.post(f"{node.url}/v1/chat/completions").status_code == 402
        listed, _ = services(node), agent.close()
        assert [one[0] for one in listed[:3]] == ["mcp:workshop", "mcp:unruly", "model:small"]
        until(lambda: {"mcp:workshop", "model:small", "api:weather"} <= set(down(devnet, node)))

    sent = transactions(node)
    with running_node(devnet, *options, port=port) as node:
        assert services(node) == listed[3:]
        assert devnet.http.get(listed[4][2]).json()["serviceId"] == listed[4][1]
        assert "delist" not in node.log
        with all_up():
            until(lambda: services(node) == listed)
        assert transactions(node) == sent


def test_a_node_whose_one_command_fails_says_why(devnet: Devnet, tmp_path: Path) -> None:
    command = ["--", *UNRULY, "unless", tmp_path / "missing"]
    ran = devnet.run("node", "--listen", "0", *PRICE, *command, check=False)
    assert ran.returncode == 1
    assert "the database is away" in ran.stderr
    assert "ended before it answered (exit status: 1)" in ran.stderr


def test_only_a_failure_that_the_arguments_caused_is_marked(devnet: Devnet, tmp_path: Path) -> None:
    options = config(tmp_path, f"command = {json.dumps(OFFICIAL)}", "demo = true")
    options += ["--devnet-account", "5"]
    with running_node(devnet, *options) as node, new_agent(devnet) as agent:
        for tool, arguments, meta in [
            ("add", {"a": "one"}, {"aioum/fault": "caller"}),
            ("echo", {}, {"aioum/fault": "caller"}),
            ("fail", {}, None),
            ("die", {}, None),
        ]:
            with pytest.raises(aioum.ToolFailed) as failure:
                agent.call(node.url, tool, arguments)
            assert json.loads(failure.value.json).get("_meta") == meta
