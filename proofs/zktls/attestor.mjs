// Reclaim's attestor, with the checks that AIOUM's proofs rely on. It reads PRIVATE_KEY and PORT.
import "./guard.mjs";

const server = await import("@reclaimprotocol/attestor-core/lib/server/create-server.js");
await server.createServer();
