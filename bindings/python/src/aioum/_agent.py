"""The agents. Both describe each operation once, and differ in how they wait for it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from . import _lifetime, _native
from ._errors import SignerFailed, translated
from ._results import CallResult, SessionReport, lift_reports
from ._session import Arguments, arguments_json
from ._signers import LocalSigner, SignerLike, Wallet, resolve_signer
from ._tasks import Start, block, wait
from ._values import Amount, lift

if TYPE_CHECKING:
    from typing_extensions import Self


class _Agent:
    @translated
    def __init__(
        self,
        network: str | os.PathLike[str],
        budget: str | Amount,
        *,
        signer: SignerLike | None = None,
        state_dir: str | os.PathLike[str] | None = None,
        max_price: str | Amount | None = None,
        deposit: str | Amount | None = None,
        timeout: float | None = None,
        window: int | None = None,
        allowed_operators: Iterable[str] | None = None,
        max_response_bytes: int | None = None,
        deployments: str | os.PathLike[str] | None = None,
        rpc_url: str | None = None,
        facilitator_url: str | None = None,
    ) -> None:
        """
        Args:
            network: ``"devnet"``, ``"base"``, ``"base-sepolia"`` or a deployments file.
            budget: The most that can be taken, whatever a node does, such as ``"5 USDC"``.
            signer: Who pays: a key, a keystore's path, an eth-account account or a `Signer`.
                Only the devnet has a default.
            state_dir: With it, the budget covers all that is spent from this folder, across
                restarts and processes, and sessions stay open until one of them calls `close`.
            max_price: The most that one call may cost.
            deposit: What is put in escrow at a time.
            timeout: The time limit of a call, in seconds.
            window: How many calls may be signed for before their results arrive.
            allowed_operators: The only operators that are paid.
            max_response_bytes: The largest result that is read.
            deployments: The deployments file of ``"base"`` or ``"base-sepolia"``.
            rpc_url: The chain's JSON-RPC endpoint.
            facilitator_url: Who pays the gas of deposits.
        """
        if budget is None:
            raise TypeError('there is no agent without a budget, such as "5 USDC"')
        if isinstance(allowed_operators, str):
            allowed_operators = [allowed_operators]
        options = _native.RawOptions(
            network=_path(network),
            budget=str(budget),
            deployments=None if deployments is None else _path(deployments),
            rpc_url=rpc_url,
            facilitator_url=facilitator_url,
            state_dir=None if state_dir is None else _path(state_dir),
            home=None,
            max_price=None if max_price is None else str(max_price),
            deposit=None if deposit is None else str(deposit),
            timeout_seconds=timeout,
            window=window,
            allowed_operators=None if allowed_operators is None else list(allowed_operators),
            max_response_bytes=max_response_bytes,
        )
        _lifetime.forward_log()
        self._wallet: Wallet | None = None
        self._agent = _native.RawAgent(options, None if signer is None else self._adopt(signer))
        if state_dir is None:
            _lifetime.close_when_abandoned(self, self._agent)
        self._created()

    def _created(self) -> None:
        pass

    def _adopt(self, given: SignerLike) -> _native.RawSigner:
        signer = resolve_signer(given)
        if isinstance(signer, LocalSigner):
            return _native.RawSigner.with_key(signer._key)
        self._wallet = Wallet(signer)
        return _native.RawSigner.with_wallet(signer.address, self._wallet)

    @property
    def address(self) -> str:
        """The account that pays and is refunded."""
        address: str = block(self._agent.connect)
        return address

    @property
    def budget(self) -> Amount:
        """The most that can be taken."""
        budget: Amount = lift(self._agent.budget())
        return budget

    @property
    def spent(self) -> Amount:
        """What has been spent of the budget."""
        spent: Amount = lift(block(self._agent.spent))
        return spent

    @property
    def remaining(self) -> Amount:
        """What can still be spent."""
        remaining: Amount = lift(block(self._agent.remaining))
        return remaining

    def _calling(
        self, target: str, tool: str, arguments: Arguments, key: str | None, timeout: float | None
    ) -> Start:
        return partial(self._agent.call, target, tool, arguments_json(arguments), key, timeout)

    def _block(self, start: Start) -> Any:
        try:
            return block(start)
        except SignerFailed as error:
            self._raise_with_cause(error)

    async def _wait(self, start: Start) -> Any:
        if self._wallet:
            import asyncio

            self._wallet.loop = asyncio.get_running_loop()
        try:
            return await wait(start)
        except SignerFailed as error:
            self._raise_with_cause(error)

    def _raise_with_cause(self, error: SignerFailed) -> NoReturn:
        raise error from (self._wallet.failure if self._wallet else None)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with a budget of {self.budget}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("make an agent in each process; with one state_dir they share a budget")


class Agent(_Agent):
    """Pays for calls within a budget. Any number of threads may use it at once.

    Leaving its ``with`` block settles, takes the refunds and rates the operators.
    """

    def _created(self) -> None:
        block(self._agent.connect)

    def call(
        self,
        target: str,
        tool: str,
        arguments: Arguments = None,
        *,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> CallResult:
        """Pays the node at `target` for one call of `tool`.

        A call that is repeated with the same `idempotency_key` runs and is billed once.

        Raises:
            BudgetExceeded, PriceTooHigh: Nothing was signed.
            ToolFailed: The tool reported an error, and the call was not billed.
            OutcomeUnknown: The node stopped answering, so the price stays counted.
        """
        start = self._calling(target, tool, arguments, idempotency_key, timeout)
        return CallResult(self._block(start))

    def dispute(self, session_id: int, evidence_uri: str) -> int:
        """Puts up the bond, disputes a session, and gives the dispute's number."""
        return int(self._block(partial(self._agent.dispute, session_id, evidence_uri)))

    def close(self) -> list[SessionReport]:
        """Settles, takes the refunds and rates the operators. It may be repeated."""
        _lifetime.closed(self._agent)
        return lift_reports(self._block(self._agent.close))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncAgent(_Agent):
    """`Agent` for asyncio. It connects on entering its ``async with`` block, or at its first use.

    Cancelling a call is safe at any point. If the tool had already run, the call is billed.
    """

    async def call(
        self,
        target: str,
        tool: str,
        arguments: Arguments = None,
        *,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> CallResult:
        """See `Agent.call`."""
        start = self._calling(target, tool, arguments, idempotency_key, timeout)
        return CallResult(await self._wait(start))

    async def dispute(self, session_id: int, evidence_uri: str) -> int:
        """See `Agent.dispute`."""
        return int(await self._wait(partial(self._agent.dispute, session_id, evidence_uri)))

    async def close(self) -> list[SessionReport]:
        """See `Agent.close`."""
        reports = await self._wait(self._agent.close)
        _lifetime.closed(self._agent)
        return lift_reports(reports)

    async def __aenter__(self) -> Self:
        await self._wait(self._agent.connect)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


def _path(path: str | os.PathLike[str]) -> str:
    return os.path.expanduser(path)  # noqa: PTH111
