// The mppx channel that the seller and the caller both take to be open.

import { Session } from "mppx/tempo";
import { zeroAddress, zeroHash } from "viem";
import { privateKeyToAccount } from "viem/accounts";

export const account = privateKeyToAccount(`0x${"07".repeat(32)}`);
export const payee = `0x${"04".repeat(20)}`;
export const chainId = 4217;
export const escrow = Session.Precompile.Protocol.tip20ChannelEscrow;
export const descriptor = {
  payer: account.address,
  payee,
  operator: zeroAddress,
  token: "0x20c0000000000000000000000000000000000000",
  salt: zeroHash,
  authorizedSigner: account.address,
  expiringNonceHash: zeroHash,
};
export const channelId = Session.Precompile.Channel.computeId({ ...descriptor, chainId, escrow });
