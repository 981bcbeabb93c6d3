"""A session without IO, for programs that do their own networking and storage."""

from __future__ import annotations

import enum
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from . import _native
from ._checks import wrong_type
from ._core import Deployments
from ._errors import InvalidArgument, translated
from ._signers import LocalSigner, SigningRequest
from ._values import Domain, Offer, Tally, Terms, TokenDomain, lift, lower

Arguments: TypeAlias = Mapping[str, Any] | str | None
"""A tool's arguments: a mapping, or the text of a JSON object."""

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def to_json(value: object) -> str:
    try:
        return _encode(value)
    except ValueError as error:
        raise InvalidArgument(f"the value is not JSON: {error}") from None


def arguments_json(arguments: Arguments) -> str:
    if isinstance(arguments, str):
        return arguments
    if arguments is not None and not hasattr(arguments, "keys"):
        raise wrong_type("arguments", 'a mapping by name, such as {"text": "hello"}', arguments)
    return to_json({} if arguments is None else {**arguments})


class Request:
    """A JSON body to POST. Whatever made it says where to."""

    def __init__(self, request: _native.Request) -> None:
        self._request = request

    @classmethod
    @translated
    def unpaid(cls, tool: str, arguments: Arguments = None) -> Request:
        """A call without payment. A node answers it with its offers."""
        return cls(_native.Request.unpaid(tool, arguments_json(arguments)))

    @property
    def path(self) -> str:
        """What to append to the server's URL."""
        return self._request.path()

    @property
    def body(self) -> bytes:
        """What to send, as ``application/json``."""
        return self._request.body().encode()

    @property
    def call_id(self) -> bytes | None:
        """The id of the paid call that this makes or cancels."""
        return self._request.call_id()


@translated
def read_offers(body: bytes) -> list[Offer]:
    """The session offers in the body of a 402."""
    return [lift(offer) for offer in _native.read_offers(body)]


@translated
def offer_query(deployments: Deployments, offer: Offer) -> Request:
    """Asks the chain about an offer. Send it to your JSON-RPC endpoint."""
    return Request(_native.offer_query(deployments._file, lower(offer)))


@translated
def check_offer(deployments: Deployments, offer: Offer, answer: bytes) -> str:
    """Reads the answer to `offer_query`. If the offer is true, gives the node's registered key."""
    return _native.check_offer(deployments._file, lower(offer), answer)


@translated
def hello_path(nonce: bytes) -> str:
    """The path at which a GET makes a node prove its key. Draw 32 random bytes each time."""
    return _native.hello_path(nonce)


class VerifiedNode:
    """Checks the answer from `hello_path`, with the `node_key` from `check_offer`."""

    @translated
    def __init__(
        self, domain: Domain, operator: str, node_key: str, nonce: bytes, answer: bytes
    ) -> None:
        self._node = _native.VerifiedNode(lower(domain), operator, node_key, nonce, answer)


@translated
def session_id(domain: Domain, terms: Terms) -> int:
    """The id that the contract will give the session with those terms."""
    return _native.session_id(lower(domain), lower(terms))


class Authorization:
    """A deposit that one signature authorises, and that a facilitator sends.

    With a `token` it goes by that token's EIP-3009. Without one it goes by Permit2, which the payer
    must have approved. `asset` is ``"USDC"`` or ``"USDT"``, and `expires` is a Unix time.
    """

    @translated
    def __init__(
        self, domain: Domain, asset: str, terms: Terms, token: TokenDomain | None, expires: int
    ) -> None:
        self._deposit = _native.Authorization(
            lower(domain), asset, lower(terms), lower(token), expires
        )

    @translated
    def for_facilitator(self, health: bytes) -> Authorization:
        """The same deposit with a facilitator's fee, given its answer to ``GET /health``.

        A fee above 0.10 is refused.
        """
        with_fee = Authorization.__new__(Authorization)
        with_fee._deposit = self._deposit.for_facilitator(health)
        return with_fee

    @translated
    def top_up(self, deposited: int, amount: int, expires: int) -> Authorization:
        """Adds `amount` to the same session, which holds `deposited` so far."""
        more = Authorization.__new__(Authorization)
        more._deposit = self._deposit.top_up(deposited, amount, expires)
        return more

    def signing_request(self) -> SigningRequest:
        """What the payer's wallet signs."""
        return SigningRequest._lift(self._deposit.signing_request())

    def signed(self, signature: bytes) -> Request:
        """The request for a facilitator, given the wallet's signature."""
        return Request(self._deposit.signed(signature))


@translated
def permit_requests(
    domain: Domain, asset: str, terms: Terms, token: TokenDomain, nonce: int, expires: int
) -> tuple[SigningRequest, SigningRequest]:
    """What a payer signs for ``openSessionWithPermit``: the EIP-2612 permit, and the terms."""
    both = _native.permit_requests(lower(domain), asset, lower(terms), lower(token), nonce, expires)
    return SigningRequest._lift(both.permit), SigningRequest._lift(both.terms)


class Ending(enum.Enum):
    """How a call ended."""

    DELIVERED = "billed, and the response may be used"
    GONE = "billed, and the node no longer has the response"
    FAILED = "not billed: the tool reported an error, which is the response"
    CANCELLED = "not billed: the tool never started"
    INTERRUPTED = "not billed: the node stopped while the tool ran"


@dataclass(frozen=True)
class Answer:
    """What a node's signed receipt says about a call."""

    ending: Ending
    response: str
    """The tool's MCP result as JSON, or nothing."""


class Payer:
    """Decides what to sign on one session, for any number of calls and threads at once.

    Make a `call`, `save` the state, and send the request to the node, as often as it takes. Pass
    the reply to `receive`, and `save` again before you use the result. Only a signed receipt ends
    a call: to give one up, send its `cancel`.

    `window` is the most that may be signed beyond what was received, and so the most that the node
    can steal. It takes `price` for each call at once.
    """

    @translated
    def __init__(
        self,
        node: VerifiedNode,
        session_id: int,
        session_key: LocalSigner,
        *,
        price: int,
        deposited: int,
        window: int,
    ) -> None:
        self._payer = _native.Payer(
            node._node, session_id, session_key._key, price, deposited, window
        )

    @classmethod
    @translated
    def restore(cls, saved: str, session_key: LocalSigner) -> Payer:
        """A session as `save` wrote it. Cancel its `open_calls` to learn how they ended."""
        payer = cls.__new__(cls)
        payer._payer = _native.Payer.restore(saved, session_key._key)
        return payer

    def save(self) -> str:
        """The whole state as JSON, without the session key."""
        return self._payer.save()

    @translated
    def call(
        self, tool: str, arguments: Arguments = None, *, call_id: bytes | None = None
    ) -> Request:
        """Opens a call and signs for it. Its id is random, unless you give 16 bytes never used."""
        return Request(self._payer.call(tool, arguments_json(arguments), call_id))

    @translated
    def cancel(self, call_id: bytes) -> Request:
        """Asks the node how an open call ended, and stops it if it has not started."""
        return Request(self._payer.cancel(call_id))

    @translated
    def receive(self, request: Request, status: int, receipt: str | None, body: bytes) -> Answer:
        """Checks a reply and its ``aioum-receipt`` header. After an error the call stays open."""
        answer = self._payer.receive(request._request, status, receipt, body)
        return Answer(Ending[answer.ending.name], answer.response)

    @property
    def open_calls(self) -> list[bytes]:
        """The ids of the calls with no final answer yet."""
        return self._payer.open_calls()

    @property
    def tally(self) -> Tally:
        """The running totals."""
        tally: Tally = lift(self._payer.tally())
        return tally

    @translated
    def set_deposited(self, deposited: int) -> None:
        """Takes note of the escrow after a top-up."""
        self._payer.set_deposited(deposited)

    def settle(self) -> Request:
        """For the node: take what was billed, and refund the rest."""
        return Request(self._payer.settle())

    @translated
    def settle_and_rate(self, score: int) -> Request:
        """The same, with a rating from 0 to 100 for the node to send along."""
        return Request(self._payer.settle_and_rate(score))

    def request_close(self) -> Request:
        """For a facilitator, if the node does not settle: stop the deadline from being renewed."""
        return Request(self._payer.request_close())

    def reclaim(self) -> Request:
        """For a facilitator, after the deadline: refund the rest."""
        return Request(self._payer.reclaim())

    @translated
    def rate(self, score: int) -> Request:
        """For a facilitator, once the session has closed: rate its operator from 0 to 100."""
        return Request(self._payer.rate(score))
