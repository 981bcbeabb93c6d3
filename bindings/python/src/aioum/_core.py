"""Amounts, challenges, vouchers, ABIs and deployments."""

from __future__ import annotations

import json
import operator
import os
from collections.abc import Iterator, Mapping
from typing import Any

from . import _native
from ._errors import translated
from ._signers import LocalSigner, SignerLike, SigningRequest, resolve_signer, sign_now
from ._values import Amount, Challenge, Domain, Split, lift, lower_path


@translated
def parse_amount(text: str) -> Amount:
    """Reads text such as ``"2.01 USDC"`` exactly. More decimals than the asset has is an error."""
    amount: Amount = lift(_native.parse_amount(text))
    return amount


@translated
def parse_challenge(header: str) -> Challenge:
    """Reads the ``AIOUMVoucher`` challenge of a ``WWW-Authenticate`` value."""
    challenge: Challenge = lift(_native.parse_challenge(header))
    return challenge


@translated
def split_fees(gross: int, protocol_fee_bps: int, delegator_share_bps: int) -> Split:
    """Splits a session's running total as the contract does."""
    split: Split = lift(_native.split_fees(gross, protocol_fee_bps, delegator_share_bps))
    return split


@translated
def abi_of(contract: str) -> list[dict[str, Any]]:
    """The ABI of a contract, such as ``"PaymentManager"``."""
    abi: list[dict[str, Any]] = json.loads(_native.abi_of(contract))
    return abi


def _voucher(
    chain_id: int, manager: str, session: int, amount: int
) -> tuple[int, bytes, bytes, bytes]:
    index = operator.index
    return chain_id, str.encode(manager), b"%d" % index(session), b"%d" % index(amount)


@translated
def voucher_digest(
    chain_id: int, payment_manager: str, session_id: int, cumulative_amount: int
) -> bytes:
    """The EIP-712 hash of a voucher."""
    return _native.raw_voucher_digest(
        *_voucher(chain_id, payment_manager, session_id, cumulative_amount)
    )


@translated
def sign_voucher(
    signer: SignerLike, chain_id: int, payment_manager: str, session_id: int, cumulative_amount: int
) -> bytes:
    """Signs a voucher, and gives the 65 bytes. A `LocalSigner` is the fastest signer."""
    voucher = _voucher(chain_id, payment_manager, session_id, cumulative_amount)
    signer = resolve_signer(signer)
    if isinstance(signer, LocalSigner):
        return signer._key.raw_sign_voucher(*voucher)
    return sign_now(signer, SigningRequest._lift(_native.raw_voucher_request(*voucher)))


@translated
def recover_voucher_signer(
    chain_id: int, payment_manager: str, session_id: int, cumulative_amount: int, signature: bytes
) -> str:
    """Who signed a voucher. It refuses exactly the signatures that the contract refuses."""
    voucher = _voucher(chain_id, payment_manager, session_id, cumulative_amount)
    return _native.raw_recover_voucher_signer(*voucher, signature)


class Deployments(Mapping[str, Any]):
    """The text of a deployments file, read: ``d["paymentManager"]`` or ``d.payment_manager``."""

    chain_id: int
    payment_manager: str
    usdc: str

    @translated
    def __init__(self, text: str) -> None:
        self._file = _native.Deployments(text)
        self._entries: dict[str, Any] = json.loads(self._file.json())

    @property
    def domain(self) -> Domain:
        """The domain of this deployment's signatures."""
        return Domain(self.chain_id, self.payment_manager)

    def __getitem__(self, name: str) -> Any:
        return self._entries[name]

    def __getattr__(self, name: str) -> Any:
        first, *others = name.split("_")
        key = first + "".join(word.title() for word in others)
        if not first or key not in self._entries:
            raise AttributeError(f"the deployments file has no {name!r}")
        return self._entries[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        # Without the RPC URL, which may hold an API key.
        return f"<Deployments chain_id={self.chain_id} payment_manager={self.payment_manager}>"

    def __reduce__(self) -> tuple[type[Deployments], tuple[str]]:
        return Deployments, (self._file.json(),)


@translated
def load_deployments(network: str | os.PathLike[str] = "devnet") -> Deployments:
    """The contracts of the running ``"devnet"``, or of the deployments file at that path."""
    return Deployments(_native.load_deployments(lower_path(network)).json())
