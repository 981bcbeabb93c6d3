"""What the writer of a release's stores and the tests that open them have in common."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

from devnet import PATIENCE, ROOT, Devnet, free_port, run, until
from nodes import Node, running_node

CLIENT, JUROR, VOTER = 2, 4, 12
OPERATORS = {"sqlite": 5, "postgres": 6}
"""The account that runs a node on each kind of ledger, in the order in which they list."""
NODE_KEYS = {"sqlite": 10, "postgres": 11}
HISTORY = ("sessions", "ratings", "disputes")


def address(devnet: Devnet, account: int) -> str:
    return str(devnet.rpc("eth_accounts")[account])


def ask(devnet: Devnet, *arguments: str | Path) -> Any:
    return json.loads(devnet.run(*arguments, "--json").stdout)


def act(devnet: Devnet, account: int, *arguments: str) -> Any:
    return ask(devnet, *arguments, "--yes", "--devnet-account", str(account))


def send(devnet: Devnet, account: int, contract: str, function: str, *arguments: str) -> None:
    sender = ["--rpc-url", devnet.rpc_url, "--unlocked", "--from", address(devnet, account)]
    call = [devnet.deployments[contract], function, *arguments]
    sent = run(ROOT / ".build/bin/cast", "send", "--json", *sender, *call)
    assert json.loads(sent.stdout)["status"] == "0x1"


def open_session(devnet: Devnet, terms: list[Any]) -> None:
    """`terms` are in the contract's order."""
    manager = devnet.deployments["paymentManager"]
    send(devnet, CLIENT, "usdc", "approve(address,uint256)", manager, str(terms[4]))
    function = (
        "openSessionWithTerms((address,uint256,address,address,uint256,address,uint256,bytes32))"
    )
    send(devnet, CLIENT, "paymentManager", function, f"({','.join(map(str, terms))})")


def register(devnet: Devnet, kind: str) -> int:
    """Gives the port that the node is to listen on."""
    port = free_port()
    keys = [
        "--devnet-account",
        str(OPERATORS[kind]),
        "--node-key",
        address(devnet, NODE_KEYS[kind]),
    ]
    devnet.run("node", "register", "--demo", "--public-url", f"http://127.0.0.1:{port}", *keys)
    return port


@contextmanager
def selling(devnet: Devnet, kind: str, port: int, *store: str | Path) -> Iterator[Node]:
    keys = [
        "--devnet-account",
        str(NODE_KEYS[kind]),
        "--operator",
        address(devnet, OPERATORS[kind]),
    ]
    with running_node(devnet, "--demo", *keys, *store, port=port) as node:
        yield node


def sql(file: Path, query: str, *parameters: Any) -> list[Any]:
    with closing(sqlite3.connect(file)) as connection, connection:
        return connection.execute(query, parameters).fetchall()


@contextmanager
def as_instance(devnet: Devnet, instance: str, *, stalled: bool = False) -> Iterator[Devnet]:
    """The devnet, passing for the run of a devnet whose first block had the hash `instance`.

    A stalled one answers only what names it, so that its follower stays where it is.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            answer = devnet.http.post(devnet.rpc_url, json=request).json()
            method = request["method"]
            if method == "eth_getBlockByNumber" and request["params"][0] == "0x1":
                answer["result"]["hash"] = instance
            elif stalled and method not in ("eth_chainId", "eth_getCode"):
                return self.send_error(503)
            body = json.dumps(answer).encode()
            self.send_response(200)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            return None

        def log_message(self, *_: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield replace(devnet, env=devnet.env | {"AIOUM_RPC_URL": url})
        finally:
            server.shutdown()


@contextmanager
def running_index(devnet: Devnet, store: str | Path) -> Iterator[str]:
    """Gives its URL."""
    command: list[str | Path] = [
        devnet.program,
        "index",
        "--json",
        "--listen",
        "0",
        "--store",
        store,
    ]
    with Popen(command, env=devnet.env, stdout=PIPE, text=True) as process:
        try:
            assert process.stdout
            yield str(json.loads(process.stdout.readline())["url"]).rstrip("/")
        finally:
            process.terminate()
            process.wait(PATIENCE)


def index_shows(devnet: Devnet, url: str) -> dict[str, Any]:
    """Its history, and the tools that a search finds."""
    shown = {name: devnet.http.get(f"{url}/{name}").raise_for_status().json() for name in HISTORY}
    search = f"{url}/search?q=words&offline=true"
    found = until(lambda: devnet.http.get(search).json().get("listings"))
    return shown | {"found": sorted([str(tool["serviceId"]), tool["tool"]] for tool in found)}
