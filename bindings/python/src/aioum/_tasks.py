"""Waits for the library's work: blocking with Ctrl-C intact, or on an event loop."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _native
from ._errors import NATIVE_ERRORS, translate

if TYPE_CHECKING:
    import asyncio

SLICE_MS = 50
"""The longest that a signal waits to be seen."""

Start: TypeAlias = Callable[[int], Any]
"""A native method with all its arguments but the last: how long it may block."""


def block(start: Start) -> Any:
    try:
        progress = start(SLICE_MS)
        task = getattr(progress, "task", None)
        return progress.value if task is None else _wait_for(task)
    except NATIVE_ERRORS as native:
        raise translate(native) from None


def _wait_for(task: Any) -> Any:
    try:
        while (progress := task.wait(SLICE_MS)) is None:
            pass
    except BaseException:
        task.cancel()
        raise
    return progress.value


def detach(start: Start) -> _native.RawTask:
    task: _native.RawTask = start(0).task
    return task


async def wait(start: Start) -> Any:
    import asyncio  # Here, since it takes longer to import than this package.

    try:
        task = detach(start)
        try:
            ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            if task.listen(_Listener(ended)):
                await ended
        except BaseException:
            task.cancel()
            raise
        # It has ended, unless the interpreter is exiting and takes no more callbacks.
        return _wait_for(task)
    except NATIVE_ERRORS as native:
        raise translate(native) from None


class _Listener(_native.TaskListener):
    def __init__(self, future: asyncio.Future[None]) -> None:
        self._future = future

    def ended(self) -> None:
        # The loop may have closed, and then nobody is waiting.
        with contextlib.suppress(RuntimeError):
            self._future.get_loop().call_soon_threadsafe(self._resolve)

    def _resolve(self) -> None:
        if not self._future.done():
            self._future.set_result(None)
