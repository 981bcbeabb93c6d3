// The official TypeScript client. Usage: mcp_client.mjs URL PAYMENT

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, payment] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" });
await client.connect(new StreamableHTTPClientTransport(new URL(url)));
await client.ping();
const { tools } = await client.listTools();
const call = { name: "add", arguments: { a: 2, b: 3 } };
const unpaid = await client.callTool(call);
const paid = await client.callTool({ ...call, _meta: { "aioum/payment": JSON.parse(payment) } });
const unknown = await client.callTool({ name: "nothing" }).catch((error) => error.code);
await client.close();
console.log(JSON.stringify({ tools, unpaid, paid, unknown }));
