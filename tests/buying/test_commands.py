"""`aioum call` and `aioum sessions`, and the Rust examples, as real processes."""

import json
import re
import resource
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest
from devnet import ROOT, USDC, Devnet, run
from proxy import proxy_to

REFUSED = 3


class Payer:
    def __init__(self, devnet: Devnet, folder: Path) -> None:
        self.devnet, self.folder, self.account = devnet, folder, devnet.new_account()
        self.env = devnet.env | {"AIOUM_PRIVATE_KEY": self.account.key.to_0x_hex()}

    def command(self, *arguments: str) -> list[str | Path]:
        return [self.devnet.program, *arguments, "--state-dir", self.folder]

    def call(self, *arguments: str, **options: Any) -> subprocess.CompletedProcess[str]:
        command = self.command("call", self.devnet.node_url, "echo", *arguments)
        return run(*command, env=self.env, check=False, **options)

    def sessions(self, *arguments: str) -> Any:
        done = run(*self.command("sessions", *arguments), "--json", env=self.env)
        return json.loads(done.stdout)["sessions"]

    def outlay(self) -> int:
        return 1000 * USDC - self.devnet.balance(self.account.address)


@pytest.fixture
def payer(devnet: Devnet, tmp_path: Path) -> Payer:
    return Payer(devnet, tmp_path / "state")


def test_arguments_come_as_json_pairs_or_input(payer: Payer) -> None:
    budget = ["--budget", "3 usdc"]
    assert payer.call('{"text": "a"}', *budget).stdout == "a\n"
    assert payer.call("text=b=c", *budget).stdout == "b=c\n"
    answer = json.loads(payer.call("-", "--json", *budget, input='\ufeff{"text":"d"}\r\n').stdout)
    assert (answer["text"], answer["price"]) == ("d", "1 USDC")

    refused = payer.call("text=e", *budget)
    assert (refused.returncode, payer.outlay()) == (REFUSED, 3 * USDC)
    assert "the budget of 3 USDC has 3 USDC spent" in refused.stderr


def test_processes_share_a_budget_and_a_key(payer: Payer) -> None:
    with ThreadPoolExecutor(6) as pool:
        keyed = ["text=a", "--budget", "4 USDC", "--idempotency-key", "order 1"]
        assert {done.stdout for done in pool.map(lambda _: payer.call(*keyed), range(4))} == {"a\n"}
        assert payer.outlay() == USDC
        runs = pool.map(lambda _: payer.call("text=b", "--budget", "4 USDC"), range(6))
        assert sorted(done.returncode for done in runs) == [0] * 3 + [REFUSED] * 3
    assert payer.outlay() == 4 * USDC


def test_a_killed_call_leaves_its_deposit_to_recover(payer: Payer) -> None:
    with proxy_to(payer.devnet.node_url) as node:
        paid = node.trap("cumulativeAmount")
        command = payer.command("call", node.url, "echo", "text=a", "--budget", "5 USDC")
        with subprocess.Popen(command, env=payer.env) as process:
            try:
                paid.wait()
                assert [session["inUse"] for session in payer.sessions()] == [True]
                assert payer.sessions("recover") == []
            finally:
                process.kill()
        paid.release(cut=True)

        (left,) = payer.sessions()
        assert (left["state"], left["inUse"], payer.outlay()) == ("open", False, USDC)
        (back,) = payer.sessions("recover")
        assert (back["refunded"], payer.outlay()) == ("1 USDC", 0)


def test_a_disk_without_room_stops_the_call_and_loses_nothing(payer: Payer) -> None:
    def no_room() -> None:
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024))

    arguments = ["text=a", "--budget", "2 USDC"]
    assert payer.call(*arguments).returncode == 0
    full = payer.call(*arguments, preexec_fn=no_room)
    assert (full.returncode, payer.outlay()) == (1, USDC)
    assert "agent.sqlite" in full.stderr
    assert [payer.call(*arguments).returncode for _ in range(2)] == [0, REFUSED]


def test_the_rust_examples_run_and_the_guide_quotes_them(payer: Payer) -> None:
    examples = ROOT / "target/debug/examples"
    assert run(examples / "pay", env=payer.env).stdout.endswith("spent 1 USDC, 4 USDC left\n")
    guide = run(examples / "guide", payer.devnet.node_url, payer.folder, env=payer.env)
    assert guide.stdout.splitlines() == [
        "3 results",
        "stopped at 4 USDC",
        "HTTP 200 for 0 USDC",
        "closed: 4 USDC spent, 0 USDC refunded",
    ]

    code = "".join(path.read_text() for path in (ROOT / "examples/rust").glob("*.rs")).split()
    snippets = re.findall(r"```rust\n(.*?)```", (ROOT / "docs/rust.md").read_text(), re.DOTALL)
    assert snippets
    assert [s for s in snippets if " ".join(s.split()) not in " ".join(code)] == []
