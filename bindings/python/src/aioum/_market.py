"""Listings, and one call at several operators."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from . import _native
from ._errors import Error, NoMajority, translate, translated
from ._results import CallResult
from ._session import Arguments, arguments_json
from ._values import Amount, lift


@dataclass(frozen=True)
class Listing:
    """Something that the agent can buy. It is a target, and so is its ``str()``.

    Its operator, category and price are the chain's. Its text is a stranger's.
    """

    target: str
    """It pays this operator alone, and no more than this price."""
    tool: str | None
    """An HTTP API or a model has none."""
    description: str
    input_schema: Any = field(hash=False, repr=False)
    """The JSON Schema of the tool's arguments, or ``None``."""
    apis: dict[str, str | None] = field(hash=False)
    """For `request`: what its paths begin with, each with its model's name if it has one."""
    category: str
    price: Amount
    operator: str
    service_id: int
    stake: int
    """In ZAI's smallest unit."""
    rating: int
    """From 0 to 100. It is 50 at first."""
    ratings: int
    """How many sessions were rated."""

    def __str__(self) -> str:
        return self.target


@dataclass(frozen=True)
class Agreement:
    """What more than half of the operators that were asked gave."""

    result: CallResult
    hash: bytes
    """The SHA-256 of the result in canonical JSON, without its ``_meta``."""
    agreeing: list[CallResult]
    dissenting: list[CallResult]
    """Each has the `receipt` in which its node signed for it."""
    failures: dict[str, Error]
    """The operators that gave no result."""


Target: TypeAlias = str | Listing
Targets: TypeAlias = Target | Iterable[Target]
Judge: TypeAlias = Callable[[CallResult], float]
AsyncJudge: TypeAlias = Callable[[CallResult], float | Awaitable[float]]


def query(
    words: str, category: str | None, tool: str | None, operator: str | None, limit: int | None
) -> _native.RawQuery:
    return _native.RawQuery(
        words=words, category=category, tool=tool, operator_address=operator, limit=limit
    )


def lower_target(target: Target) -> str:
    return target.target if isinstance(target, Listing) else target


def order(
    targets: Targets, tool: str, arguments: Arguments, timeout: float | None
) -> _native.RawOrder:
    targets = [targets] if isinstance(targets, str | Listing) else targets
    return _native.RawOrder(
        targets=[lower_target(target) for target in targets],
        tool=tool,
        arguments=arguments_json(arguments),
        timeout_seconds=timeout,
    )


def lift_listings(listings: list[_native.Listing]) -> list[Listing]:
    def fields(listing: _native.Listing) -> dict[str, Any]:
        schema = json.loads(listing.input_schema or "null")
        own = {"input_schema": schema, "apis": {api.path: api.model for api in listing.apis}}
        return {name: lift(part) for name, part in vars(listing).items()} | own

    return [Listing(**fields(listing)) for listing in listings]


def lift_results(results: list[_native.CallResult]) -> list[CallResult]:
    return [CallResult(result) for result in results]


def lift_agreement(poll: _native.RawPoll) -> Agreement:
    dissenting = lift_results(poll.dissenting())
    failures = {failure.operator: translate(failure.error) for failure in poll.failures()}
    try:
        result = CallResult(translated(poll.result)())
    except NoMajority as error:
        error.results, error.failures = dissenting, failures
        raise
    return Agreement(
        result, poll.result_hash(), lift_results(poll.agreeing()), dissenting, failures
    )
