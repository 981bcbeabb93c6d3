"""The official Python x402 packages, selling over HTTP and MCP.

Run `seller.py FACILITATOR USDC PAYEE`. It prints its URL.
"""

import asyncio
import socket
import sys
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import CallToolResult
from x402 import x402ResourceServer
from x402.http import FacilitatorConfig, HTTPFacilitatorClient, PaymentOption
from x402.http.middleware.fastapi import payment_middleware
from x402.http.types import RouteConfig
from x402.mcp.server_async import PaymentWrapperConfig, create_payment_wrapper
from x402.mechanisms.evm.exact import ExactEvmServerScheme
from x402.schemas import AssetAmount, ResourceConfig

facilitator, usdc, payee = sys.argv[1:]
NETWORK = "eip155:31337"
PRICE = AssetAmount(amount="250000", asset=usdc, extra={"name": "USD Coin", "version": "2"})

server = x402ResourceServer(HTTPFacilitatorClient(FacilitatorConfig(url=facilitator)))
server.register(NETWORK, ExactEvmServerScheme())
server.initialize()

tools = MCPServer("weather")
offer = ResourceConfig(scheme="exact", pay_to=payee, price=PRICE, network=NETWORK)
paid = create_payment_wrapper(
    server, PaymentWrapperConfig(server.build_payment_requirements(offer))
)


@paid
async def forecast(arguments: dict[str, Any], _: Any) -> dict[str, Any]:
    text = f"sunny in {arguments['city']}" if arguments["city"] else "no such city"
    return {"content": [{"type": "text", "text": text}], "isError": not arguments["city"]}


@tools.tool()
async def weather(city: str, context: Context) -> CallToolResult:
    # The package's own bridge is for version 1 of the MCP SDK.
    extra = {"_meta": dict(context.request_context.meta or {}), "toolName": "weather"}
    result = await forecast({"city": city}, extra)
    fields = {"structuredContent": result.structured_content, "_meta": result.meta}
    return CallToolResult.model_validate(
        {"content": result.content, "isError": result.is_error, **fields}
    )


@tools.tool()
def ping() -> str:
    return "pong"


app = FastAPI()
route = RouteConfig(PaymentOption(scheme="exact", pay_to=payee, price=PRICE, network=NETWORK))
app.middleware("http")(payment_middleware({"POST /echo": route, "GET /broken": route}, server))


@app.post("/echo")
async def echo(request: Request) -> dict[str, Any]:
    return {"length": len(await request.body()), "mine": request.headers["x-mine"]}


@app.get("/broken")
def broken() -> None:
    raise HTTPException(500)


app.mount("/", tools.streamable_http_app())


async def serve() -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        async with tools.session_manager.run():
            await uvicorn.Server(uvicorn.Config(app, log_level="error")).serve([listener])


asyncio.run(serve())
