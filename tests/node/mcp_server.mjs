// A server made with the TypeScript SDK. With a port it serves HTTP, and otherwise stdio.
// As in the SDK's own examples, a session that it does not know gets 400.

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

function newServer() {
  const server = new McpServer({ name: "counter", version: "1" });
  const say = (text) => ({ content: [{ type: "text", text }] });
  let count = 0;
  server.registerTool("count", {}, () => say(String(++count)));
  server.registerTool("cut", {}, () => say("😀".slice(0, 1)));
  return server;
}

const port = process.argv[2];
const sessions = new Map();
if (port) {
  createServer(async (request, response) => {
    const id = request.headers["mcp-session-id"];
    let transport = sessions.get(id);
    if (id && !transport) return response.writeHead(400).end("No valid session ID provided");
    if (!transport) {
      transport = new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (id) => sessions.set(id, transport),
      });
      await newServer().connect(transport);
    }
    await transport.handleRequest(request, response);
  }).listen(Number(port), "127.0.0.1");
} else {
  await newServer().connect(new StdioServerTransport());
}
