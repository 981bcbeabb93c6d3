"""Evidence that Python and C save, as `aioum evidence verify` reads it."""

import json
import pickle

import pytest
from devnet import ROOT, run
from market import API

import aioum


@pytest.fixture
def devnet(market):
    return market.devnet


def verify(devnet, file):
    report = json.loads(devnet.run("evidence", "verify", file, "--json").stdout)
    assert report["verified"]
    assert file.stat().st_mode & 0o777 == 0o600
    return report


def test_python_saves_results_and_responses(devnet, account, tmp_path):
    with aioum.Agent("devnet", "30 USDC", signer=account) as agent:
        result = agent.call(devnet.node_url, "echo", {"text": "naïve"})
        response = agent.request("GET", f"{API}/supported", headers={"x-key": "hush-hush"})
        streamed = agent.request("GET", f"{API}/supported?again", stream=True)
        with pytest.raises(aioum.InvalidArgument, match="read to its end"):
            streamed.save_evidence(tmp_path / "streamed", b"")
        streamed.save_evidence(tmp_path / "streamed", b"".join(streamed))
    result.save_evidence(tmp_path / "tool")
    response.save_evidence(str(tmp_path / "http"))

    assert "naïve" in verify(devnet, tmp_path / "tool")["response"]
    assert verify(devnet, tmp_path / "http")["request"] == "GET /supported"
    assert verify(devnet, tmp_path / "streamed")["request"] == "GET /supported?again"
    assert "hush-hush" not in (tmp_path / "http").read_text()
    with pytest.raises(aioum.InvalidArgument, match="exists"):
        result.save_evidence(tmp_path / "http")
    with pytest.raises(RuntimeError, match="pickled"):
        pickle.loads(pickle.dumps(result)).save_evidence(tmp_path / "copy")


@pytest.mark.usefixtures("account")
def test_c_saves_results_and_responses(devnet, cc, tmp_path):
    flags = ["-fsanitize=address,undefined", "-Wno-unused-function"]
    program = cc(ROOT / "bindings/c/tests/evidence.c", *flags)
    run(program, devnet.node_url, f"{API}/supported", tmp_path / "tool", tmp_path / "http")
    assert verify(devnet, tmp_path / "tool")["request"] == 'echo {"text":"hi"}'
    assert verify(devnet, tmp_path / "http")["request"] == "GET /supported"
