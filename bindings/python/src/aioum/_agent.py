"""The agents. Both describe each operation once, and differ in how they wait for it."""

from __future__ import annotations

import inspect
import os
from collections.abc import Awaitable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from . import _lifetime, _market, _native
from ._errors import SignerFailed, translated
from ._http import AsyncResponse, Headers, Response, prepare
from ._market import Agreement, AsyncJudge, Judge, Listing, Target, Targets
from ._results import CallResult, SessionReport, lift_reports
from ._session import Arguments, arguments_json
from ._signers import LocalSigner, SignerLike, Wallet, resolve_signer
from ._tasks import Start, block, wait
from ._tools import Tool, async_tools, blocking_tools
from ._values import Amount, lift, lower_path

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
        index_url: str | None = None,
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
            index_url: The indexer that answers searches.
        """
        if budget is None:
            raise TypeError('there is no agent without a budget, such as "5 USDC"')
        if isinstance(allowed_operators, str):
            allowed_operators = [allowed_operators]
        options = _native.RawOptions(
            network=lower_path(network),
            budget=str(budget),
            deployments=None if deployments is None else lower_path(deployments),
            rpc_url=rpc_url,
            facilitator_url=facilitator_url,
            index_url=index_url,
            state_dir=None if state_dir is None else lower_path(state_dir),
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
        self,
        target: Target,
        tool: str,
        arguments: Arguments,
        key: str | None,
        timeout: float | None,
    ) -> Start:
        to, json = _market.lower_target(target), arguments_json(arguments)
        if key is None and timeout is None:
            utf8 = str.encode  # What is no string is a TypeError.
            return partial(self._agent.call_plain, utf8(to), utf8(tool), utf8(json))
        return partial(self._agent.call, to, tool, json, key, timeout)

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
        target: Target,
        tool: str,
        arguments: Arguments = None,
        *,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> CallResult:
        """Pays for one call of `tool`.

        `target` is a node's URL, a `Listing`, or a category such as ``"mcp:demo-tools"``, for
        which a node is chosen. ``"mcp:demo-tools@0x..."`` pins its operator.

        A call that is repeated with the same `idempotency_key` runs and is billed once.

        Raises:
            BudgetExceeded, PriceTooHigh: Nothing was signed.
            ToolFailed: The tool reported an error, and the call was not billed.
            OutcomeUnknown: The node stopped answering, so the price stays counted.
        """
        start = self._calling(target, tool, arguments, idempotency_key, timeout)
        return CallResult(self._block(start))

    def request(
        self,
        method: str,
        url: str,
        *,
        headers: Headers = None,
        content: bytes | str | None = None,
        json: Any = None,
        stream: bool = False,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> Response:
        """Sends an HTTP request, and pays if the server asks for it.

        Any status is a `Response`, and redirects are not followed. With `stream` it returns once
        the headers have come; use it in a ``with`` block, which hangs up at its end.
        """
        request = prepare(method, url, headers, content, json)
        start = partial(self._agent.request, *request, idempotency_key, timeout)
        response = Response(self._block(start))
        if not stream:
            response.read()
        return response

    def search(
        self,
        query: str = "",
        *,
        category: str | None = None,
        tool: str | None = None,
        operator: str | None = None,
        limit: int | None = None,
    ) -> list[Listing]:
        """The listings that match and that this agent may pay, the best first. It is free."""
        wanted = _market.query(query, category, tool, operator, limit)
        return _market.lift_listings(self._block(partial(self._agent.search, wanted)))

    def tools(self, listings: Iterable[Listing]) -> list[Tool[str]]:
        """A plain function for each listing that has a tool, to hand to an agent framework."""
        return blocking_tools(list(listings), self.call)

    def call_best(
        self,
        targets: Targets,
        tool: str,
        arguments: Arguments = None,
        *,
        judge: Judge | None = None,
        timeout: float | None = None,
    ) -> CallResult:
        """Pays each listing, or two operators of a category, and keeps the better result.

        That is the one that `judge` scores highest, or else the quickest that is no error.
        """
        order = _market.order(targets, tool, arguments, timeout)
        trial = self._block(partial(self._agent.try_each, order))
        results = _market.lift_results(trial.results())
        scores = [float(judge(result)) for result in results] if judge else []
        return CallResult(trial.keep(scores))

    def call_redundant(
        self,
        targets: Targets,
        tool: str,
        arguments: Arguments = None,
        *,
        operators: int | None = None,
        timeout: float | None = None,
    ) -> Agreement:
        """Pays each listing, or `operators` of a category (three by default), for the same call.

        Raises:
            BudgetExceeded, NoRoute: It cannot reach them all, so nothing was signed.
            NoMajority: No result came from more than half of them.
        """
        order = _market.order(targets, tool, arguments, timeout)
        return _market.lift_agreement(self._block(partial(self._agent.poll, order, operators)))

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
        # A forked child that leaves the block leaves the closing to its parent.
        if self._agent.is_connected():
            self.close()


class AsyncAgent(_Agent):
    """`Agent` for asyncio. It connects on entering its ``async with`` block, or at its first use.

    Cancelling a call is safe at any point. If the tool had already run, the call is billed.
    """

    async def call(
        self,
        target: Target,
        tool: str,
        arguments: Arguments = None,
        *,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> CallResult:
        """See `Agent.call`."""
        start = self._calling(target, tool, arguments, idempotency_key, timeout)
        return CallResult(await self._wait(start))

    async def request(
        self,
        method: str,
        url: str,
        *,
        headers: Headers = None,
        content: bytes | str | None = None,
        json: Any = None,
        stream: bool = False,
        idempotency_key: str | None = None,
        timeout: float | None = None,
    ) -> AsyncResponse:
        """See `Agent.request`."""
        request = prepare(method, url, headers, content, json)
        start = partial(self._agent.request, *request, idempotency_key, timeout)
        response = AsyncResponse(await self._wait(start))
        if not stream:
            await response.read()
        return response

    async def search(
        self,
        query: str = "",
        *,
        category: str | None = None,
        tool: str | None = None,
        operator: str | None = None,
        limit: int | None = None,
    ) -> list[Listing]:
        """See `Agent.search`."""
        wanted = _market.query(query, category, tool, operator, limit)
        return _market.lift_listings(await self._wait(partial(self._agent.search, wanted)))

    def tools(self, listings: Iterable[Listing]) -> list[Tool[Awaitable[str]]]:
        """See `Agent.tools`."""
        return async_tools(list(listings), self.call)

    async def call_best(
        self,
        targets: Targets,
        tool: str,
        arguments: Arguments = None,
        *,
        judge: AsyncJudge | None = None,
        timeout: float | None = None,
    ) -> CallResult:
        """See `Agent.call_best`."""
        order = _market.order(targets, tool, arguments, timeout)
        trial = await self._wait(partial(self._agent.try_each, order))
        scores = []
        if judge:
            for result in _market.lift_results(trial.results()):
                score = judge(result)
                scores.append(float(await score if inspect.isawaitable(score) else score))
        return CallResult(trial.keep(scores))

    async def call_redundant(
        self,
        targets: Targets,
        tool: str,
        arguments: Arguments = None,
        *,
        operators: int | None = None,
        timeout: float | None = None,
    ) -> Agreement:
        """See `Agent.call_redundant`."""
        order = _market.order(targets, tool, arguments, timeout)
        return _market.lift_agreement(await self._wait(partial(self._agent.poll, order, operators)))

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
        if self._agent.is_connected():
            await self.close()
