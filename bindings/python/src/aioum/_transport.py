"""The transports' work. httpx and httpx2 have one interface, but each wants its own classes."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from ._agent import Agent, AsyncAgent
from ._errors import Unreachable
from ._http import AsyncResponse, Response

_SET_BY_THE_AGENT = {"connection", "content-length", "host", "transfer-encoding"}
_HTTPX_DEFAULT_TIMEOUT = dict.fromkeys(["connect", "read", "write", "pool"], 5.0)


class Parts:
    def __init__(self, response: Response) -> None:
        self._response = response

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._response)

    def close(self) -> None:
        self._response.close()


class AsyncParts:
    def __init__(self, response: AsyncResponse) -> None:
        self._response = response

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._response)

    async def aclose(self) -> None:
        self._response.close()


class Paying:
    library: ModuleType
    stream: type[Parts]

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    def handle_request(self, request: Any) -> Any:
        with _as_connect_error(self.library):
            response = self._agent.request(**_arguments(request), content=request.read())
        return _answer(self.library, response, self.stream(response))


class AsyncPaying:
    library: ModuleType
    stream: type[AsyncParts]

    def __init__(self, agent: AsyncAgent) -> None:
        self._agent = agent

    async def handle_async_request(self, request: Any) -> Any:
        content = await request.aread()
        with _as_connect_error(self.library):
            response = await self._agent.request(**_arguments(request), content=content)
        return _answer(self.library, response, self.stream(response))


def _arguments(request: Any) -> dict[str, Any]:
    timeouts = request.extensions.get("timeout", _HTTPX_DEFAULT_TIMEOUT)
    headers = request.headers.multi_items()
    return {
        "method": request.method,
        "url": str(request.url),
        "headers": [(name, value) for name, value in headers if name not in _SET_BY_THE_AGENT],
        "idempotency_key": request.headers.get("idempotency-key"),
        # A first request also waits for its deposit to be mined, which takes longer than 5 s.
        "timeout": None if timeouts == _HTTPX_DEFAULT_TIMEOUT else timeouts.get("read"),
        "stream": True,
    }


@contextmanager
def _as_connect_error(library: ModuleType) -> Iterator[None]:
    """Clients retry httpx's errors, so only one that cost nothing becomes one of those."""
    try:
        yield
    except Unreachable as error:
        raise library.ConnectError(str(error)) from error


def _answer(library: ModuleType, response: Response | AsyncResponse, stream: object) -> Any:
    return library.Response(
        response.status_code,
        headers=response.header_items,
        stream=stream,
        extensions={"price": response.price},
    )
