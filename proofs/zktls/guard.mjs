// Two checks that Reclaim's attestor lacks. Importing this adds them to it.
import "./trust.mjs";

const { HANDLERS } = await import("@reclaimprotocol/attestor-core/lib/server/handlers/index.js");
const { claimTunnel } = HANDLERS;
const [SERVER, ENCRYPTED_RECORD] = [2, 23];

HANDLERS.claimTunnel = async (claim, context) => {
  // It holds a claim's URL against the Host header, which the prover writes, and not the connection.
  const { host, port, geoLocation } = claim.request;
  const url = new URL(JSON.parse(claim.data.parameters).url);
  if (url.hostname !== host || Number(url.port || 443) !== port || geoLocation) {
    throw new Error("the connection did not go straight to the host that the claim names");
  }
  // It joins what a prover reveals of a response as if nothing stood between.
  const isWithheld = ({ sender, message, reveal }) =>
    sender === SERVER && message[0] === ENCRYPTED_RECORD && !reveal?.directReveal?.key?.length;
  if (claim.transcript.some(isWithheld)) throw new Error("a part of the response is withheld");
  return claimTunnel(claim, context);
};
