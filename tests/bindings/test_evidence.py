"""Evidence that Python and C save, and the disputes that they raise with it."""

import asyncio
import json
import pickle

import pytest
from devnet import ROOT, run, running_devnet
from market import API, ORACLES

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
def test_c_saves_results_and_responses_and_disputes(devnet, cc, tmp_path):
    flags = ["-fsanitize=address,undefined", "-Wno-unused-function"]
    program = cc(ROOT / "bindings/c/tests/evidence.c", *flags)
    run(program, devnet.node_url, f"{API}/supported", tmp_path / "tool", tmp_path / "http")
    assert verify(devnet, tmp_path / "tool")["request"] == 'echo {"text":"hi"}'
    assert verify(devnet, tmp_path / "http")["request"] == "GET /supported"


def test_python_disputes_with_the_commands_checks(devnet, account, market, tmp_path):
    eve, file = f"{ORACLES}@{market.operators['eve']}", tmp_path / "lie.json"
    with aioum.Agent("devnet", "30 USDC", signer=account) as agent:
        other = agent.call(devnet.node_url, "echo", {"text": "a"})
        lie = agent.call(eve, "ask", {"question": "why?"})
    lie.save_evidence(file)
    before = devnet.balance(account.address)
    with pytest.raises(aioum.InvalidArgument, match="and the dispute about session"):
        agent.dispute(other.session_id, file)
    with pytest.raises(aioum.InvalidArgument, match="cannot fetch the file"):
        agent.dispute(lie.session_id, file, evidence_uri=f"{devnet.facilitator_url}/lie.json")
    assert devnet.balance(account.address) == before

    number = agent.dispute(lie.session_id, str(file))
    with pytest.raises(aioum.ChainFailed, match="disputed already"):
        agent.dispute(lie.session_id, file)

    async def later():
        async with aioum.AsyncAgent("devnet", "30 USDC", signer=account) as agent:
            with pytest.raises(aioum.OperatorRefused, match=f"dispute {number}"):
                await agent.call(eve, "name")
            return await agent.verdict(number)

    verdict = asyncio.run(later())
    assert (verdict.status, verdict.operator) == ("open", market.operators["eve"])


def test_a_dispute_by_the_command_binds_an_agent_that_reads_its_verdict(aioum_bin, tmp_path):
    with running_devnet(aioum_bin, tmp_path) as devnet:
        devnet.run("stake", "stake", "20000", "--yes", "--devnet-account", "5")
        devnet.run("devnet", "advance", "2s")
        network, folder = tmp_path / "devnet/deployments.json", tmp_path / "own"
        with aioum.Agent(network, "50 USDC", state_dir=folder, deposit="5 USDC") as agent:
            session = agent.call(devnet.node_url, "echo", {"text": "a"}).session_id
            devnet.run("dispute", "raise", str(session), "--statement", "wrong", "--yes")
            for step in (["commit", "1", "uphold"], ["reveal", "1"]):
                devnet.run("juror", *step, "--yes", "--devnet-account", "5")
                devnet.run("devnet", "advance", "37h")
            devnet.run("dispute", "finalize", "1", "--yes")

            verdict = agent.verdict(1)
            assert (verdict.status, str(verdict.refund)) == ("upheld", "5 USDC")
            assert verdict.slashed > verdict.reward > 0
            with pytest.raises(aioum.OperatorRefused, match="aioum sessions forgive"):
                agent.call(devnet.node_url, "echo", {"text": "b"})
            devnet.run("sessions", "forgive", verdict.operator, "--state-dir", folder)
            assert agent.call(devnet.node_url, "echo", {"text": "c"}).text == "c"
