#!/usr/bin/env node
// Makes one request through an attestor. It reads one JSON value and writes one.
import "./trust.mjs";
import { randomBytes } from "node:crypto";
import { json } from "node:stream/consumers";

// The library's log goes to standard output, and may quote the exchange.
process.env.LOG_LEVEL = "silent";
console.log = () => {};
const { createClaimOnAttestor } = await import("@reclaimprotocol/attestor-core");

/** @type {{attestor: string, parameters: object, headers: object, secrets: string[]}} */
const { attestor, parameters, headers, secrets } = await json(process.stdin);

/**
 * Stops before the attestor is given the keys to a response that must not be shown, or that it
 * would not sign as it is.
 * @param {{sender: string, message: {contentType?: string, plaintext: Uint8Array}}[]} transcript
 */
function inspect(transcript) {
  const records = transcript.filter(
    ({ sender, message }) => sender === "server" && message.contentType === "APPLICATION_DATA",
  );
  // A TLS 1.3 record ends with its type.
  const bytes = Buffer.concat(records.map(({ message }) => message.plaintext.slice(0, -1)));
  const response = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  const body = response.slice(response.indexOf("\r\n\r\n") + 4);
  const { text } = unchunk(body);
  if (secrets.some((secret) => response.includes(secret) || text.includes(secret))) {
    throw new Error("the response repeats a credential, and no part of a response can be hidden");
  } else if (body.includes("***")) {
    throw new Error("the response has three asterisks in a row, which the attestor leaves out");
  }
  return {};
}

/**
 * A body's text, and the size line of each chunk if it came in chunks.
 * @param {string} body
 * @returns {{text: string, chunks: string[]}}
 */
function unchunk(body) {
  const [chunks, parts] = [[], []];
  for (let rest = Buffer.from(body); ; ) {
    const [head, line] = /^([0-9a-f]+)\r\n/i.exec(rest.toString("latin1", 0, 20)) ?? [];
    const end = head?.length + parseInt(line, 16);
    if (!head || rest.toString("latin1", end, end + 2) !== "\r\n") return { text: body, chunks: [] };
    chunks.push(line);
    parts.push(rest.subarray(head.length, end));
    rest = rest.subarray(end + 2);
    if (rest.length === 0) return { text: Buffer.concat(parts).toString(), chunks };
  }
}

let step = "starting";

async function prove() {
  const { claim, error, signatures } = await createClaimOnAttestor({
    name: "http",
    params: parameters,
    // The library wants at least one hidden header.
    secretParams: { headers: Object.keys(headers).length ? headers : { Accept: "*/*" } },
    ownerPrivateKey: `0x${randomBytes(32).toString("hex")}`,
    client: { url: attestor },
    // This counts the first try, and a second could repeat the upstream's work.
    maxRetries: 1,
    updateProviderParams: inspect,
    onStep: ({ name }) => (step = name),
  });
  if (!claim) throw new Error(error.message);
  const { text, chunks } = unchunk(JSON.parse(claim.context).extractedParameters.body);
  const signature = `0x${Buffer.from(signatures.claimSignature).toString("hex")}`;
  const { owner, timestampS: time, epoch } = claim;
  const attestation = { owner, time, epoch, chunks, signature };
  return { text, attestor: signatures.attestorAddress, attestation };
}

/** @param {unknown} error */
function fail(error) {
  const words = `${step}: ${error?.message ?? error ?? "the upstream hung up; it needs TLS 1.3"}`;
  const masked = secrets.reduce((text, secret) => text.replaceAll(secret, "***"), words);
  process.stderr.write(`${masked.replace(/\s+/g, " ")}\n`, () => process.exit(1));
}

// The connection to the attestor would keep the process alive.
process.on("uncaughtException", fail);
prove().then((answer) => process.stdout.write(JSON.stringify(answer), () => process.exit(0)), fail);
