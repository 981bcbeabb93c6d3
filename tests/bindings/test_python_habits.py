"""What Python programmers do without reading the guide."""

import sys
from pathlib import Path

import pytest
from devnet import PATIENCE, USDC, Devnet, run
from eth_account.signers.local import LocalAccount

import aioum

WORKER = f"""
import multiprocessing, os, sys, threading
import aioum

def pay_after(thread, agent):
    thread.join()
    agent.call(sys.argv[1], "echo", {{"text": "late"}})

def work():
    global agent
    aioum._lifetime.SECONDS_TO_CLOSE_AT_EXIT = {PATIENCE}
    agent = aioum.Agent("devnet", "5 USDC", signer=os.environ["AIOUM_PRIVATE_KEY"])
    agent.call(sys.argv[1], "echo", {{"text": "early"}})
    threading.Thread(target=pay_after, args=(threading.main_thread(), agent)).start()

if __name__ == "__main__":
    multiprocessing.get_context(sys.argv[2]).Process(target=work).start()
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker_that_closes_nothing_is_settled_after_its_threads(
    devnet: Devnet, account: LocalAccount, tmp_path: Path, method: str
) -> None:
    (tmp_path / "worker.py").write_text(WORKER)
    assert run(sys.executable, tmp_path / "worker.py", devnet.node_url, method).stderr == ""
    assert devnet.balance(account.address) == 998 * USDC


def test_amounts_are_summed_and_never_taken_for_floats() -> None:
    price = aioum.parse_amount("1.5 USDC")
    assert str(sum([price, price])) == "3 USDC"
    with pytest.raises(TypeError):
        sum([price], 1)
    with pytest.raises(TypeError, match="base units"):
        float(price)


def test_a_tilde_is_the_home_folder(
    devnet: Devnet, account: LocalAccount, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("HOME", str(tmp_path))
    with aioum.Agent("devnet", "1 USDC", signer=account) as agent:
        agent.call(devnet.node_url, "echo", {"text": "a"}).save_evidence("~/call.json")
    assert (tmp_path / "call.json").is_file()


@pytest.mark.parametrize("stray", [".", "/", "  # for example.com"])
def test_a_key_that_looks_like_a_path_stays_out_of_the_error(
    monkeypatch: pytest.MonkeyPatch, stray: str
) -> None:
    monkeypatch.setenv("AIOUM_PASSWORD", "any")
    with pytest.raises(aioum.InvalidKey) as raised:
        aioum.Agent("devnet", "1 USDC", signer="0x" + "5d" * 32 + stray)
    assert "5d5d" not in str(raised.value)
