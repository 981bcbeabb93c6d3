"""The plain values that the library takes and gives."""

from __future__ import annotations

import enum
import functools
import os
from dataclasses import dataclass
from typing import Any, Final, Literal, NoReturn

from . import _native

ETH: Final = "0x0000000000000000000000000000000000000000"
"""Stands for the chain's own coin wherever a token's address is expected."""


class SessionStatus(enum.IntEnum):
    """Where a session stands, numbered as in the contract."""

    NONE = 0
    OPEN = 1
    SETTLED = 2
    RECLAIMED = 3
    DISPUTED = 4
    REFUNDED = 5


@functools.total_ordering
@dataclass(frozen=True, repr=False)
class Amount:
    """A sum of one asset. It prints as ``3 USDC``, and its ``int()`` is base units.

    Amounts of one asset can be compared, summed and subtracted, and multiplied by an ``int``.
    """

    asset: str
    """``"USDC"``, ``"USDT"`` or ``"ETH"``."""
    units: int

    def __str__(self) -> str:
        size = _native.format_amount(_native.Amount(asset=self.asset, units=abs(self.units)))
        return f"-{size}" if self.units < 0 else size

    def __repr__(self) -> str:
        return f"<Amount {self}>"

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def __index__(self) -> int:
        return self.units

    def __float__(self) -> NoReturn:
        # Python would fall back on `__index__`, and print 1 USDC as 1000000.00.
        raise TypeError(f"{self} is not a float; use str() for text or int() for base units")

    def __bool__(self) -> bool:
        return self.units != 0

    def __lt__(self, other: Amount) -> bool:
        return self.units < self._units_of(other)

    def __add__(self, other: Amount) -> Amount:
        return Amount(self.asset, self.units + self._units_of(other))

    def __radd__(self, start: Literal[0]) -> Amount:
        """`sum` starts from 0."""
        return self if start == 0 else NotImplemented

    def __sub__(self, other: Amount) -> Amount:
        return Amount(self.asset, self.units - self._units_of(other))

    def __mul__(self, count: int) -> Amount:
        return Amount(self.asset, self.units * count) if isinstance(count, int) else NotImplemented

    __rmul__ = __mul__

    def _units_of(self, other: object) -> int:
        if not isinstance(other, Amount) or other.asset != self.asset:
            raise TypeError(f"{other!r} is not an amount of {self.asset}")
        return other.units


@dataclass(frozen=True)
class Challenge:
    """What a node says that a call costs. Check it against the chain before paying."""

    network: str
    """The chain's CAIP-2 name, such as ``eip155:8453``."""
    asset: str
    amount: int
    pay_to: str


@dataclass(frozen=True)
class Split:
    """The shares of what a session was billed, in base units."""

    treasury: int
    stakers: int
    operator: int


@dataclass(frozen=True)
class Domain:
    """One PaymentManager on one chain. Take it from your own configuration, never from a node."""

    chain_id: int
    payment_manager: str


@dataclass(frozen=True)
class TokenDomain:
    """A token's own EIP-712 name and version: ``USD Coin`` and ``2`` for USDC on Base."""

    name: str
    version: str


@dataclass(frozen=True)
class Offer:
    """A listing's price in one asset, as a node states it. See `check_offer`."""

    domain: Domain
    service_id: int
    operator: str
    asset: str
    price: int


@dataclass(frozen=True, kw_only=True)
class Terms:
    """Everything that a payer agrees to when it opens a session."""

    client: str
    """Who pays and is refunded."""
    service_id: int
    operator: str
    asset: str
    deposit: int
    session_key: str
    """The address of the key that signs vouchers."""
    max_price: int
    """The open fails if a call costs more."""
    salt: bytes
    """32 random bytes that tell equal terms apart."""


@dataclass(frozen=True)
class Tally:
    """A session's running totals, in base units."""

    paid: int
    """Calls whose result was received and verified."""
    lost: int
    """Calls that were billed, but whose result the node no longer has."""
    signed: int
    """The highest voucher."""


_BY_NATIVE_TYPE: dict[type, type] = {
    getattr(_native, cls.__name__): cls for cls in (Amount, Challenge, Domain, Offer, Split, Tally)
}


def lift(value: Any) -> Any:
    """Gives a generated record as the frozen value of the same name, and anything else as it is."""
    cls = _BY_NATIVE_TYPE.get(type(value))
    return cls(**{name: lift(field) for name, field in vars(value).items()}) if cls else value


def lower(value: object) -> Any:
    """The generated code reads records by their field names, so only type checkers need this."""
    return value


def lower_path(path: str | os.PathLike[str]) -> str:
    return os.path.expanduser(path)  # noqa: PTH111
