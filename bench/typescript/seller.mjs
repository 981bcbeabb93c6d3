// An echo in Hono, sold by x402 and by an mppx session. Run `seller.mjs FACILITATOR`. It prints its URL.

import { serve } from "@hono/node-server";
import { HTTPFacilitatorClient } from "@x402/core/server";
import { ExactEvmScheme } from "@x402/evm/exact/server";
import { paymentMiddleware, x402ResourceServer } from "@x402/hono";
import { Hono } from "hono";
import { Mppx, Store, tempo } from "mppx/server";
import { Session } from "mppx/tempo";
import { createClient, custom, encodeFunctionResult } from "viem";
import { privateKeyToAccount } from "viem/accounts";
import { tempo as chain } from "viem/chains";
import { chainId, channelId, descriptor, escrow, payee } from "./channel.mjs";

const network = "eip155:84532";
const x402 = new x402ResourceServer(new HTTPFacilitatorClient({ url: process.argv[2] }));
x402.register(network, new ExactEvmScheme());
const accepts = { scheme: "exact", price: "$0.001", network, payTo: payee };

const deposit = 10n ** 12n;
const open = encodeFunctionResult({
  abi: Session.Precompile.escrowAbi,
  functionName: "getChannelState",
  result: { deposit, settled: 0n, closeRequestedAt: 0 },
});
const standInChain = createClient({ chain, transport: custom({ request: async () => open }) });
const store = Store.memory();
await store.put(channelId, {
  ...descriptor,
  backend: "precompile",
  chainId,
  channelId,
  descriptor,
  escrowContract: escrow,
  deposit,
  settledOnChain: 0n,
  closeRequestedAt: 0n,
  highestVoucherAmount: 0n,
  highestVoucher: null,
  spent: 0n,
  units: 0,
  finalized: false,
  createdAt: new Date().toISOString(),
});
const session = tempo.session({
  account: privateKeyToAccount(`0x${"08".repeat(32)}`),
  recipient: payee,
  operator: descriptor.operator,
  currency: descriptor.token,
  chainId,
  getClient: () => standInChain,
  store,
  // Its fastest setting: a voucher does not wait for the chain.
  voucherStateMaxAge: 60_000,
});
const mppx = Mppx.create({ methods: [session], realm: "bench", secretKey: "s".repeat(32) });
const charge = mppx.session({ amount: "0.000001", unitType: "call" });

const app = new Hono();
const echo = async (c) => c.json(await c.req.json());
app.post("/x402", paymentMiddleware({ "POST /x402": { accepts } }, x402), echo);
app.post("/mppx", async (c) => {
  const payment = await charge(c.req.raw);
  return payment.status === 402 ? payment.challenge : payment.withReceipt(await echo(c));
});

serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0 }, ({ port }) =>
  console.log(`http://127.0.0.1:${port}`),
);
