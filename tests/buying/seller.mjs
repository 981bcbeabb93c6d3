// The official TypeScript x402 packages, selling over HTTP, and in front of a stock MCP server.
// Run `seller.mjs FACILITATOR USDC PAYEE`. It prints its URL.

import { serve } from "@hono/node-server";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js";
import { HTTPFacilitatorClient } from "@x402/core/server";
import { ExactEvmScheme } from "@x402/evm/exact/server";
import { paymentMiddleware, x402ResourceServer } from "@x402/hono";
import { Hono } from "hono";

const [url, asset, payTo] = process.argv.slice(2);
const network = "eip155:31337";
const price = { amount: "250000", asset, extra: { name: "USD Coin", version: "2" } };
const route = { accepts: { scheme: "exact", price, network, payTo } };

const server = new x402ResourceServer(new HTTPFacilitatorClient({ url }));
server.register(network, new ExactEvmScheme());
const paid = paymentMiddleware(
  { "POST /echo": route, "GET /broken": route, "POST /mcp": route },
  server,
);

const app = new Hono();
app.post("/echo", paid, async (c) =>
  c.json({ length: (await c.req.arrayBuffer()).byteLength, mine: c.req.header("x-mine") }),
);
app.get("/broken", paid, (c) => c.text("oops", 500));

const chargeForCalls = async (c, next) =>
  (await c.req.json()).method === "tools/call" ? paid(c, next) : next();
app.post("/mcp", chargeForCalls, async (c) => {
  const tools = new McpServer({ name: "weather", version: "1" });
  tools.registerTool("weather", {}, () => ({ content: [{ type: "text", text: "sunny" }] }));
  const transport = new WebStandardStreamableHTTPServerTransport({});
  await tools.connect(transport);
  return transport.handleRequest(c.req.raw, { parsedBody: await c.req.json() });
});

serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0 }, ({ port }) =>
  console.log(`http://127.0.0.1:${port}`),
);
