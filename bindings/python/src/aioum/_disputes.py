"""What a dispute is raised with, and how it ends."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from . import _checks, _native
from ._errors import InvalidArgument
from ._tasks import Start
from ._values import Amount, lift, lower_path

Evidence: TypeAlias = str | os.PathLike[str] | None


@dataclass(frozen=True)
class DisputeReport:
    """Where a dispute stands, and what its verdict has moved."""

    id: int
    session_id: int
    operator: str
    status: str
    """``open``, or the verdict: ``upheld``, ``rejected`` or ``timed out``."""
    refund: Amount | None
    """The escrow that the verdict gave back."""
    slashed: int
    """What was cut from the node's stake, in ZAI's smallest unit."""
    reward: int
    """The client's part of that."""


def raising(
    agent: _native.RawAgent, session_id: int | None, evidence: Evidence, uri: str | None
) -> Start:
    if session_id is None:
        raise InvalidArgument("no session paid for that call, so there is none to dispute")
    session = _checks.count("session_id", session_id, bits=256)
    if evidence is None and uri is not None:
        return partial(agent.dispute, session, _checks.text("evidence_uri", uri), None)
    if not isinstance(evidence, str | os.PathLike):
        raise _checks.wrong_type("evidence", "the path given to save_evidence, or a URI", evidence)
    published_at = _checks.optional_text("evidence_uri", uri)
    return partial(agent.dispute, session, lower_path(evidence), published_at)


def reading(agent: _native.RawAgent, dispute: int) -> Start:
    return partial(agent.verdict, _checks.count("the dispute's number", dispute, bits=64))


def lift_report(report: _native.DisputeReport) -> DisputeReport:
    return DisputeReport(**{name: lift(part) for name, part in vars(report).items()})
