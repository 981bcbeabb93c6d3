import assert from "node:assert/strict";
import { test } from "node:test";
import "./guard.mjs";

const { HANDLERS } = await import("@reclaimprotocol/attestor-core/lib/server/handlers/index.js");
const { TranscriptMessageSenderType } = await import("@reclaimprotocol/attestor-core/lib/proto/api.js");

const record = { sender: TranscriptMessageSenderType.TRANSCRIPT_MESSAGE_SENDER_TYPE_SERVER, message: [23] };
const revealed = { ...record, reveal: { directReveal: { key: [1] } } };
const client = { getTunnel: () => assert.fail("passed on") };

function claim(request, transcript = [revealed]) {
  const data = { parameters: JSON.stringify({ url: "https://listed.test/a" }) };
  const tunnel = { host: "listed.test", port: 443, geoLocation: "", ...request };
  return HANDLERS.claimTunnel({ request: tunnel, data, transcript }, { client });
}

test("only a whole response from the named host reaches Reclaim's own checks", async () => {
  await assert.rejects(claim({}), /passed on/);
  for (const other of [{ host: "other.test" }, { port: 8443 }, { geoLocation: "US" }]) {
    await assert.rejects(claim(other), /did not go straight/);
  }
  await assert.rejects(claim({}, [revealed, record]), /withheld/);
});
