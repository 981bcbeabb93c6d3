"""What a request costs a node before anybody has paid."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from devnet import PATIENCE, Devnet
from nodes import running_node

ROWS = [{"a": 0}] * 200_000
PAYMENT = {"sessionId": "1", "cumulativeAmount": "1", "signature": f"0x{'11' * 64}1b"}


@pytest.mark.parametrize(
    ("params", "status"),
    [
        ({"payment": PAYMENT, "arguments": {"rows": ROWS}}, 402),
        ({"_meta": {"x402/payment": {"x402Version": 2, "payload": ROWS}}}, 400),
    ],
)
def test_2_mb_of_small_objects_take_under_32_mb(
    devnet: Devnet, params: dict[str, Any], status: int
) -> None:
    body = json.dumps({"id": 1, "method": "tools/call", "params": {"name": "echo", **params}})
    with running_node(devnet, "--demo") as node:
        report = Path(f"/proc/{node.process.pid}/status")
        before = report.read_text()
        with pytest.raises(HTTPError) as refusal:
            urlopen(f"{node.url}/mcp", body.encode(), PATIENCE)
        refusal.value.close()
        first, last = map(int, re.findall(r"VmHWM:\s*(\d+) kB", before + report.read_text()))
    assert refusal.value.code == status
    assert last - first < 32_000
