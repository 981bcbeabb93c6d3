"""The MCP servers that the tests put behind a node."""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from devnet import free_port, until

HERE = Path(__file__).parent / "node"
OFFICIAL = [sys.executable, str(HERE / "mcp_server.py")]
FASTMCP = [sys.executable, str(HERE / "fastmcp_server.py")]
TYPESCRIPT = ["node", str(HERE / "mcp_server.mjs")]
UNRULY = [sys.executable, str(HERE / "unruly_server.py")]


@contextmanager
def listening(command: list[str], port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a server that takes its port as its last argument."""

    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*command, str(port)]) as server:
        try:
            until(listens)
            yield server
        finally:
            server.kill()


@contextmanager
def sold(command: list[str], over_http: bool) -> Iterator[list[str]]:
    """The options by which a node sells the server."""
    if not over_http:
        yield ["--", *command]
        return
    port = free_port()
    with listening(command, port):
        yield ["--mcp", f"http://127.0.0.1:{port}/mcp"]
