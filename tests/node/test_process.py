"""The node as a process: its descriptors, its connections and its signals."""

import json
import resource
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from apps import serving
from devnet import PATIENCE, Devnet, until
from fastapi import FastAPI, Response
from nodes import new_agent, running_node

SERVER = [sys.executable, Path(__file__).parent / "mcp_server.py"]
PRICE = ["--price", "0.01 USDC"]
DESCRIPTORS = 256
CROWD = DESCRIPTORS + 44
ANSWER = bytes(200_000)
PROMPTLY = 60
"""Below the 75 and 120 seconds after which a server gives up on any connection."""


def few_descriptors():
    """As `ulimit -n` does, it lowers the hard limit too."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))


class Api(ThreadingHTTPServer):
    request_queue_size = 1024


class Slow(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        threading.Event().wait(0.5)
        self.send_response(200)
        self.send_header("content-length", str(len(ANSWER)))
        self.end_headers()
        self.wfile.write(ANSWER)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def api() -> Iterator[list[str]]:
    with Api(("127.0.0.1", 0), Slow) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield [*PRICE, "--api", f"http://127.0.0.1:{server.server_port}"]
        server.shutdown()


@contextmanager
def stalled(url: str, sent: bytes) -> Iterator[None]:
    """More connections than the server has descriptors, each silent after `sent`."""
    with ExitStack() as connections:
        for _ in range(CROWD):
            address = ("127.0.0.1", int(url.rsplit(":")[-1]))
            connections.enter_context(socket.create_connection(address, PATIENCE)).sendall(sent)
        yield


def test_more_calls_than_descriptors_wait_their_turn(devnet: Devnet, api) -> None:
    with (
        running_node(devnet, *api, preexec_fn=few_descriptors) as node,
        ExitStack() as stack,
        ThreadPoolExecutor(6 * 32) as threads,
    ):
        agents = [stack.enter_context(new_agent(devnet)) for _ in range(6)]

        def buy(agent):
            return agent.request("GET", f"{node.url}/x", timeout=PATIENCE).content == ANSWER

        assert all(threads.map(buy, agents * 32))
        assert {str(agent.spent) for agent in agents} == {"0.32 USDC"}
        assert "Too many open files" not in node.log


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"GET /health HTTP/1.1\r\nhost: x\r\n",
        b"GET /services HTTP/1.1\r\nhost: x\r\n\r\n",
        b"POST /mcp HTTP/1.1\r\nhost: x\r\ncontent-length: 100\r\n\r\n{",
    ],
    ids=["silent", "half a head", "kept alive", "half a body"],
)
def test_stalled_connections_make_way_for_a_call(devnet: Devnet, api, sent: bytes) -> None:
    with running_node(devnet, *api, preexec_fn=few_descriptors) as node, new_agent(devnet) as agent:
        with stalled(node.url, sent):
            assert agent.request("GET", f"{node.url}/x", timeout=PROMPTLY).content == ANSWER
        assert node.process.poll() is None


@pytest.mark.parametrize("server", ["index", "facilitator", "bundler"])
def test_the_other_servers_outlast_them_too(devnet: Devnet, tmp_path: Path, server: str) -> None:
    state = ["--store", tmp_path / "index"] if server == "index" else ["--state-dir", tmp_path]
    command = [devnet.program, server, "--listen", "0", "--json", *state]
    options = {"env": devnet.env, "stdout": subprocess.PIPE, "preexec_fn": few_descriptors}
    with subprocess.Popen(command, **options) as process:
        try:
            url = json.loads(process.stdout.readline())["url"].rstrip("/")
            with stalled(url, b""):
                assert "ok" in devnet.http.get(f"{url}/health", timeout=PROMPTLY).json()
        finally:
            process.send_signal(signal.SIGHUP)
        assert process.wait(PATIENCE) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="it needs prlimit")
def test_a_low_soft_limit_is_raised(devnet: Devnet, api) -> None:
    def low_soft_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, 1000))

    with running_node(devnet, *api, preexec_fn=low_soft_limit) as node:
        assert resource.prlimit(node.process.pid, resource.RLIMIT_NOFILE) == (1000, 1000)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs prlimit")
def test_a_long_answer_is_stored_with_no_descriptor_to_spare(devnet: Devnet) -> None:
    app = FastAPI()

    def allow(descriptors):
        resource.prlimit(node.process.pid, resource.RLIMIT_NOFILE, (descriptors, DESCRIPTORS))

    @app.get("/x")
    def answer():
        allow(3)
        return Response(ANSWER)

    with (
        serving(app) as url,
        running_node(devnet, *PRICE, "--api", url, preexec_fn=few_descriptors) as node,
        new_agent(devnet) as agent,
    ):
        for _ in range(2):
            assert agent.request("GET", f"{node.url}/x").content == ANSWER
            allow(DESCRIPTORS)


@pytest.mark.parametrize("stop", [signal.SIGHUP, signal.SIGQUIT])
def test_a_signal_drains_with_the_port_open(devnet: Devnet, stop: signal.Signals) -> None:
    with (
        running_node(devnet, *PRICE, "--", *SERVER) as node,
        ThreadPoolExecutor() as threads,
        new_agent(devnet) as agent,
    ):
        call = threads.submit(agent.call, node.url, "wait", {"folder": str(node.folder)})
        until((node.folder / "started").exists)
        node.process.send_signal(stop)
        until(lambda: "draining" in node.log or node.process.poll())
        node.process.send_signal(signal.SIGHUP)
        until(lambda: devnet.http.get(f"{node.url}/health").status_code == 503)
        request = {"id": 1, "method": "tools/call", "params": {"name": "about"}}
        refused = devnet.http.post(f"{node.url}/mcp", json=request)
        assert (refused.status_code, refused.headers["connection"]) == (503, "close")
        assert "stopping" in refused.text
        (node.folder / "go").touch()
        assert (call.result().text, node.process.wait(PATIENCE)) == ("done", 0)
        with running_node(devnet, *PRICE, "--", *SERVER, port=int(node.url.rsplit(":")[-1])):
            agent.close()


def test_nohup_and_a_log_rotator_s_signals_leave_it_running(devnet: Devnet, api) -> None:
    def nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    with running_node(devnet, *api, preexec_fn=nohup) as node, new_agent(devnet) as agent:
        for harmless in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
            node.process.send_signal(harmless)
        assert agent.request("GET", f"{node.url}/x").content == ANSWER
        assert "draining" not in node.log
