"""A FastMCP server that keeps a note for each session. With a port it serves HTTP."""

import os
import sys

import fastmcp

fastmcp.settings.check_for_updates = "off"
server = fastmcp.FastMCP("notes")


@server.tool
async def remember(note: str, ctx: fastmcp.Context) -> str:
    await ctx.set_state("note", note)
    return "kept"


@server.tool
async def recall(ctx: fastmcp.Context) -> str:
    return await ctx.get_state("note") or "nothing"


@server.tool
def pid() -> str:
    return str(os.getpid())


if sys.argv[1:]:
    server.run("http", host="127.0.0.1", port=int(sys.argv[1]), show_banner=False)
else:
    server.run(show_banner=False)
