"""The measurements. Each gives figures by name, in seconds, calls a second or bytes."""

import json
import os
import re
import secrets
import sqlite3
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from devnet import ROOT, free_port
from proxy import proxy_to
from python import callers, presigned
from stage import BENCH, OURS, RELEASE, Stage, figures_of

import aioum

Figures = dict[str, float]
Contestants = dict[str, Callable[[], Figures]]

ROUNDS = 3
# Half of these are the warm-up.
CROWD_CALLS = 64 * 300
SLOW_CROWD_CALLS = 64 * 16
RPC_CALLS = 5000
ENDURANCE_CALLS = 1_000_000


def in_turns(contestants: Contestants) -> Figures:
    """Each figure's median over rounds, so that a slow moment does not fall on one contestant."""
    samples: dict[str, list[float]] = {}
    for _ in range(ROUNDS):
        for contestant, measure in contestants.items():
            for name, value in measure().items():
                samples.setdefault(f"{contestant}.{name}", []).append(value)
    return {name: statistics.median(values) for name, values in samples.items()}


def signing(_: Stage) -> Figures:
    return in_turns(
        {
            "rust": lambda: figures_of(OURS, "sign"),
            "alloy": lambda: figures_of(RELEASE / "bench-alloy"),
            "python_sign": callers.signing,
        }
    )


def one_caller(stage: Stage) -> Figures:
    fastapi, x402 = stage.uvicorn("unpaid"), stage.uvicorn("paid")
    node, plain = stage.node, stage.plain

    def typescript() -> Figures:
        seller = stage.start("node", BENCH / "typescript/seller.mjs", plain)
        return figures_of("node", BENCH / "typescript/callers.mjs", seller)

    return in_turns(
        {
            "rust": lambda: figures_of(OURS, "call", node),
            "plain": lambda: figures_of(OURS, "plain", plain),
            "c": lambda: figures_of(ROOT / ".build/bench/call", node),
            "python": lambda: callers.paid(node),
            "httpx": lambda: {
                "call": callers.unpaid(fastapi, callers.SMALL),
                "large": callers.unpaid(f"{plain}/echo", callers.LARGE),
            },
            "x402_python": lambda: {"call": callers.x402(x402)},
            "typescript": typescript,
        }
    )


def many_callers(stage: Stage) -> Figures:
    payments = stage.folder / "payments"

    def x402(url: str, calls: int) -> Figures:
        payments.write_text(f"{callers.x402_payment(url)}\n" * calls)
        return figures_of(OURS, "load", url, payments, "payment-signature")

    def rust_sellers() -> Figures:
        url = stage.start(RELEASE / "bench-sellers", stage.plain, payments, str(CROWD_CALLS))
        mpp = figures_of(OURS, "load", f"{url}/mpp", payments, "authorization")
        return {"mpp": mpp["rate"], "x402": x402(f"{url}/x402", CROWD_CALLS)["rate"]}

    def node_alone() -> Figures:
        bodies = presigned.requests(stage.devnet, stage.node, 64, CROWD_CALLS)
        payments.write_bytes(b"\n".join(bodies))
        return figures_of(OURS, "load", f"{stage.node.rstrip('/')}/mcp", payments)

    python = stage.uvicorn("paid", workers=os.cpu_count() or 1)
    return in_turns(
        {
            "shared": lambda: figures_of(OURS, "crowd", stage.node, "1", str(CROWD_CALLS)),
            "apart": lambda: figures_of(OURS, "crowd", stage.node, "64", str(CROWD_CALLS)),
            "presigned": node_alone,
            "sellers": rust_sellers,
            "x402_python": lambda: x402(python, SLOW_CROWD_CALLS),
        }
    )


def rpc_requests(stage: Stage) -> Figures:
    """Of a node and an agent together: while it calls, and then for as long while it does not."""

    with (
        proxy_to(stage.devnet.rpc_url) as proxy,
        patch.object(proxy.upstream, "request", wraps=proxy.upstream.request) as forward,
        stage.new_node(5, "--rpc-url", proxy.url) as node,
        aioum.Agent("devnet", "1 USDC", deposit="1 USDC", rpc_url=proxy.url) as agent,
    ):

        def call(times: int) -> None:
            for _ in range(times):
                callers.echo(agent, node.url, callers.SMALL)

        def requests_during(work: Callable[[], object]) -> int:
            forward.reset_mock()
            work()
            return forward.call_count

        call(1)
        start = time.perf_counter()
        busy = requests_during(lambda: call(RPC_CALLS))
        took = time.perf_counter() - start
        return {"rpc.busy": busy, "rpc.idle": requests_during(lambda: time.sleep(took))}


def pad_ledger(folder: Path, sessions: int) -> None:
    """Copies the ledger's first session until there are that many. The copies are not on chain."""
    (path,) = (path for path in folder.glob("ledger-*.sqlite") if path.suffixes == [".sqlite"])
    with closing(sqlite3.connect(path)) as ledger, ledger:
        first = "SELECT wake_at, first_seen, sighting FROM sessions ORDER BY rowid"
        wake_at, first_seen, text = ledger.execute(first).fetchone()
        sighting = json.loads(text) | {"block": 0}
        assert not sighting["closedBy"]

        def copies(count: int) -> Iterator[tuple[bytes, int, int, str]]:
            for _ in range(count):
                key = secrets.token_bytes(32)
                sighting["session"]["id"] = str(int.from_bytes(key, "big"))
                yield key, wake_at, first_seen, json.dumps(sighting)

        (present,) = ledger.execute("SELECT count(*) FROM sessions").fetchone()
        ledger.executemany(
            "INSERT INTO sessions VALUES (?, ?, 0, 0, ?, ?)", copies(sessions - present)
        )


def many_sessions(stage: Stage) -> Figures:
    def node_with(sessions: int, account: int) -> Callable[[], Figures]:
        port = free_port()
        with stage.new_node(account, port=port) as node:
            # With a folder, an agent leaves its session open.
            agent = aioum.Agent("devnet", "1 USDC", state_dir=stage.folder / f"agent-{account}")
            callers.echo(agent, node.url, callers.SMALL)
            del agent
        pad_ledger(stage.ledger_folder(account), sessions)

        def measure() -> Figures:
            start = time.perf_counter()
            with (
                stage.new_node(account, port=port) as node,
                aioum.Agent("devnet", "1 USDC") as agent,
            ):
                ready = time.perf_counter() - start
                call = callers.median_time(lambda: callers.echo(agent, node.url, callers.SMALL))
                status = Path(f"/proc/{node.process.pid}/status").read_text()
            (peak,) = re.findall(r"VmHWM:\s*(\d+) kB", status)
            return {"ready": ready, "call": call, "memory": int(peak) * 1024}

        return measure

    return in_turns({"few": node_with(100, 6), "many": node_with(100_000, 7)})


def endurance(stage: Stage) -> Figures:
    figures = figures_of(OURS, "endure", stage.node, str(ENDURANCE_CALLS), stage.folder / "agent")
    return {f"client.{name}": value for name, value in figures.items()}


def commands(stage: Stage) -> Figures:
    def command(*arguments: str) -> float:
        return callers.median_time(lambda: stage.devnet.run(*arguments))

    return {
        "command.version": command("--version"),
        "command.call": command(
            "call", stage.node, "echo", json.dumps(callers.SMALL), "--budget=1 USDC"
        ),
        "command.search": command("search", "count words"),
    }


STEPS = [signing, one_caller, many_callers, rpc_requests, many_sessions, commands, endurance]
