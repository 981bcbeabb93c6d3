"""A devnet with three oracles, of which the last lies, and an HTTP API. Each call costs 1 USDC."""

import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from devnet import ROOT, Devnet, running_devnet, until
from nodes import running_node

ORACLES = "mcp:oracle"
API = "api:status"
ANSWERS = {"ann": "42", "bob": "42", "eve": "41!"}


@dataclass
class Market:
    devnet: Devnet
    operators: dict[str, str]
    """By the oracle's name."""


@contextmanager
def running_market(program: Path, home: Path) -> Iterator[Market]:
    with running_devnet(program, home) as devnet, ExitStack() as stack:
        oracle = ["--category", ORACLES, "--", sys.executable, str(ROOT / "tests/oracle.py")]
        services = {name: [*oracle, name, answer] for name, answer in ANSWERS.items()}
        services["api"] = ["--category", API, "--api", devnet.facilitator_url]
        operators = {}
        for account, (name, service) in enumerate(services.items(), start=4):
            who = ["--devnet-account", str(account), "--state-dir", str(home / name)]
            node = running_node(devnet, *who, "--price", "1 USDC", *service)
            operators[name] = stack.enter_context(node).operator

        def all_are_listed() -> bool:
            found = json.loads(devnet.run("search", "--limit", "100", "--json").stdout)
            listed = {listing["operator"].lower() for listing in found["listings"]}
            return listed >= {operator.lower() for operator in operators.values()}

        until(all_are_listed)
        yield Market(devnet, operators)
