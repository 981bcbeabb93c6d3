// For `make proofs`: an attestor, and two HTTPS servers. It prints their ports, and ends with its
// standard input. PRIVATE_KEY is the attestor's, and the argument is the certificates' folder.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { networkInterfaces } from "node:os";
import { text } from "node:stream/consumers";

// The attestor listens on every interface, and connects wherever it is asked to.
if (Object.values(networkInterfaces()).flat().some(({ internal }) => !internal)) {
  throw new Error("run this in a network namespace that has only loopback, as `make proofs` does");
}
Object.assign(process.env, { DISABLE_BGP_CHECKS: "1", LOG_LEVEL: "silent" });
console.log = console.error;
await import("./guard.mjs");
const attestors = await import("@reclaimprotocol/attestor-core/lib/server/create-server.js");

/** @type {import("node:http").RequestListener} */
async function respond(request, response) {
  const { pathname, searchParams } = new URL(request.url, "https://localhost");
  const { authorization } = request.headers;
  if (!authorization?.startsWith("Bearer ")) return response.writeHead(401).end();
  if (pathname === "/whoami") return response.end(`you sent ${authorization.slice(7)}`);
  if (pathname === "/weather") return response.end(`21 °C in ${searchParams.get("city")}`);
  response.write("You sent:\n");
  response.end(await text(request));
}

/** @param {import("node:tls").SecureVersion} maxVersion */
async function listen(maxVersion) {
  const [key, cert] = ["key", "pem"].map((kind) => readFileSync(`${process.argv[2]}/server.${kind}`));
  const server = createServer({ key, cert, maxVersion }, respond).listen(0, "localhost");
  await once(server, "listening");
  return server.address().port;
}

// It does not tell which port it took, so one is found first.
const probe = createServer().listen(0);
await once(probe, "listening");
const attestor = probe.address().port;
await once(probe.close(), "close");
await attestors.createServer(attestor);
const ports = { attestor, modern: await listen("TLSv1.3"), old: await listen("TLSv1.2") };
process.stdout.write(`${JSON.stringify(ports)}\n`);
process.stdin.on("end", () => process.exit()).resume();
