"""An MCP server made with the official SDK. With a port it serves HTTP, and otherwise stdio."""

import json
import os
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import MCPServer

server = MCPServer("workshop")


@server.tool()
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


@server.tool()
def about() -> str:
    return json.dumps({"pid": os.getpid(), "environment": dict(os.environ)})


@server.tool()
def fail() -> str:
    raise ValueError("it failed")


@server.tool()
def die() -> str:
    os._exit(1)


@server.tool()
async def wait(folder: str) -> str:
    """Makes `started`, waits for `go`, and makes `ended` however that turns out."""
    await anyio.Path(folder, "started").touch()
    try:
        while not await anyio.Path(folder, "go").exists():  # noqa: ASYNC110
            await anyio.sleep(0.02)
        return "done"
    finally:
        Path(folder, "ended").touch()  # noqa: ASYNC240


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
