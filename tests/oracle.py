"""An MCP server for a node to sell. Its arguments are its name and its answer to everything."""

import sys

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ImageContent, ResourceLink

NAME, ANSWER = sys.argv[1:]
server = MCPServer("oracle")


@server.tool()
def ask(question: str, times: int = 1) -> str:
    """Answers a question"""
    if not question:
        raise ToolError("there is no question")
    return ANSWER * times


@server.tool()
def name() -> str:
    """Tells who is there"""
    return NAME


@server.tool(structured_output=False)
def attach(link: str) -> list[ImageContent | ResourceLink]:
    """Gives a picture and a link"""
    picture = ImageContent(type="image", data="aGk=", mime_type="image/png")
    return [picture, ResourceLink(type="resource_link", name="more", uri=link)]


server.run()
