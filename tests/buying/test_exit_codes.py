"""`aioum call` tells a script whether a failure was billed."""

import json
import subprocess
from pathlib import Path

from devnet import PATIENCE, USDC
from proxy import proxy_to

FAILED, REFUSED, OUTCOME_UNKNOWN, BILLED = 1, 3, 4, 6


def test_a_failure_has_its_name_its_cost_and_its_code(devnet, tmp_path):
    account = devnet.new_account()
    env = devnet.env | {"AIOUM_PRIVATE_KEY": account.key.to_0x_hex()}
    limits = ["--budget", "9 USDC", "--state-dir", tmp_path, "--json"]

    def call(*words, url=devnet.node_url):
        done = devnet.run("call", url, *words, *limits, env=env, check=False)
        error = json.loads(done.stdout)["error"]
        assert f"{error['name']}: {error['message']}" in done.stderr
        return done.returncode, error["name"], error.get("cost")

    assert call("ecko") == (REFUSED, "UnknownTool", None)
    assert call("echo", "txet=a") == (FAILED, "ToolFailed", None)
    assert call("echo", "--keystore", "gone.json") == (FAILED, "InvalidKey", None)
    assert call("echo", "--network", "moon") == (FAILED, "InvalidNetwork", None)
    assert devnet.balance(account.address) == 1000 * USDC

    # The result is paid for, and its evidence finds its place taken.
    with proxy_to(devnet.node_url) as node:
        paid, file = node.trap("cumulativeAmount"), tmp_path / "e.json"
        command = [devnet.program, "call", node.url, "echo", "text=a", "--save-evidence", file]
        with subprocess.Popen([*command, *limits[:-1]], env=env, stdout=subprocess.PIPE) as process:
            paid.wait()
            file.touch()
            paid.release()
            assert (process.communicate(timeout=PATIENCE)[0], process.returncode) == (
                b"a\n",
                BILLED,
            )

    with Path("/dev/full").open("w") as full:
        command = [devnet.program, "call", devnet.node_url, "echo", "text=a", *limits[:-1]]
        done = subprocess.run(command, env=env, stdout=full, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, b"1 USDC was billed" in done.stderr) == (BILLED, True)
    assert devnet.balance(account.address) == 998 * USDC
