"""Has a release write one of each store: `PYTHONPATH=tests python write.py AIOUM FOLDER`.

Run it with that release's `aioum` command, and with its wheel installed.
"""

import json
import secrets
import shutil
import sys
import tempfile
from pathlib import Path
from subprocess import DEVNULL, Popen
from typing import Any

import upgrades
from devnet import USDC, Devnet, run, running_devnet, until
from eth_account import Account
from postgres import find_postgres, running_postgres
from upgrades import CLIENT, JUROR, OPERATORS, VOTER, act, address, ask, send, sql
from x402 import x402ClientSync
from x402.http import decode_payment_required_header, encode_payment_signature_header
from x402.mechanisms.evm.exact import ExactEvmClientScheme

import aioum

DEMO_OPERATOR = 1
# It ends as a killed process does, so its session stays open.
TWO_CALLS = """
import os, sys, aioum
agent = aioum.Agent("devnet", "20 USDC", deposit="5 USDC", state_dir=sys.argv[1])
for text in ("one", "two"):
    agent.call(sys.argv[2], "echo", {"text": text})
os._exit(0)
"""


def leave_open(devnet: Devnet, folder: Path, url: str) -> None:
    run(sys.executable, "-c", TWO_CALLS, folder, url, env=devnet.env)


def buy_by_x402(devnet: Devnet, url: str) -> None:
    params = {"name": "echo", "arguments": {"text": "by x402"}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    offer = devnet.http.post(f"{url}/mcp", json=call).headers["payment-required"]
    payer = x402ClientSync()
    payer.register("eip155:31337", ExactEvmClientScheme(Account.from_key(devnet.new_account().key)))
    usdc = {"network": "eip155:31337", "asset": devnet.deployments["usdc"]}
    payer.set_spend_controls({"allowed_assets": [usdc]})
    payment = payer.create_payment_payload(decode_payment_required_header(offer))
    headers = {"payment-signature": encode_payment_signature_header(payment)}
    devnet.http.post(f"{url}/mcp", json=call, headers=headers).raise_for_status()


def trade(devnet: Devnet, kind: str, *store: str | Path) -> None:
    """Leaves a closed session, an x402 sale, and an open session with two calls unclaimed."""
    folder = devnet.home / f"agent-{kind}"
    with upgrades.selling(devnet, kind, upgrades.register(devnet, kind), *store) as node:
        evidence = ["--save-evidence", str(devnet.home / f"evidence-{kind}.json")]
        options = [
            "--budget",
            "20 USDC",
            "--state-dir",
            str(folder),
            "--idempotency-key",
            "order 1",
        ]
        devnet.run("call", node.url, "echo", "text=hello", *options, *evidence)
        devnet.run("sessions", "--state-dir", folder, "recover")
        buy_by_x402(devnet, node.url)
        leave_open(devnet, folder, node.url)
        node.process.kill()


def overcharge(devnet: Devnet) -> None:
    """The demo's operator takes 4 USDC for two calls, which leaves a debt."""
    folder = devnet.home / "agent-cheated"
    leave_open(devnet, folder, devnet.node_url)
    record = json.loads(sql(folder / "agent.sqlite", "SELECT record FROM sessions")[0][0])
    session, manager = int(record["id"], 0), devnet.deployments["paymentManager"]
    voucher = aioum.sign_voucher(
        aioum.LocalSigner(record["key"]), 31337, manager, session, 4 * USDC
    )
    settle = ["settle(uint256,uint256,bytes)", str(session), str(4 * USDC), f"0x{voucher.hex()}"]
    send(devnet, DEMO_OPERATOR, "paymentManager", *settle)
    devnet.run("sessions", "--state-dir", folder, "recover")


def pay_by_hand(devnet: Devnet) -> dict[str, Any]:
    """Opens a session, and saves a `Payer` with one call delivered and one open."""

    def post(server: str, request: aioum.Request) -> Any:
        headers = {"content-type": "application/json"}
        url = server.rstrip("/") + request.path
        return devnet.http.post(url, content=request.body, headers=headers)

    deployments, node = aioum.Deployments(json.dumps(devnet.deployments)), devnet.node_url
    offer = aioum.read_offers(post(node, aioum.Request.unpaid("echo")).content)[0]
    listing = post(devnet.rpc_url, aioum.offer_query(deployments, offer))
    node_key = aioum.check_offer(deployments, offer, listing.content)
    nonce = secrets.token_bytes(32)
    hello = devnet.http.get(node + aioum.hello_path(nonce)).content
    verified = aioum.VerifiedNode(deployments.domain, offer.operator, node_key, nonce, hello)

    secret = secrets.token_hex()
    key = aioum.LocalSigner(secret)
    terms = {
        "client": address(devnet, CLIENT),
        "service_id": offer.service_id,
        "operator": offer.operator,
        "asset": deployments.usdc,
        "deposit": 5 * USDC,
        "session_key": key.address,
        "max_price": USDC,
    }
    in_order = [*terms.values(), f"0x{nonce.hex()}"]
    upgrades.open_session(devnet, in_order)
    session = aioum.session_id(deployments.domain, aioum.Terms(**terms, salt=nonce))
    payer = aioum.Payer(verified, session, key, price=USDC, deposited=5 * USDC, window=2 * USDC)
    request = payer.call("echo", {"text": "delivered"})
    reply = post(node, request)
    payer.receive(request, reply.status_code, reply.headers["aioum-receipt"], reply.content)
    payer.call("echo", {"text": "open"})
    (devnet.home / "payer.json").write_text(payer.save())
    return {
        "session": str(session),
        "terms": in_order,
        "key": secret,
        "openCall": payer.open_calls[0].hex(),
        "settle": json.loads(payer.settle().body),
    }


def leave_pending(devnet: Devnet) -> str:
    """Kills a command whose transaction is saved and not mined, and gives that one's hash."""
    devnet.rpc("evm_setAutomine", False)
    devnet.rpc("evm_setIntervalMining", 0)
    command = [devnet.program, "gov", "delegate", "--yes", "--devnet-account", str(VOTER)]
    with Popen(command, env=devnet.env, stdout=DEVNULL, stderr=DEVNULL) as process:
        voter = address(devnet, VOTER)
        until(lambda: devnet.rpc("eth_getTransactionCount", voter, "pending") == "0x1")
        process.kill()
    query = "SELECT record FROM calls ORDER BY id DESC LIMIT 1"
    record = json.loads(sql(devnet.home / "transactions.sqlite", query)[0][0])
    return str(record["attempt"]["hash"])


def write(devnet: Devnet, database: str) -> dict[str, Any]:
    """Gives what the release itself shows of its stores."""
    home = devnet.home
    shown = {"instance": devnet.rpc("eth_getBlockByNumber", "0x1", False)["hash"]}
    ledgers = {"sqlite": ["--state-dir", home / "ledger"], "postgres": ["--store", database]}
    for kind in OPERATORS:
        trade(devnet, kind, *ledgers[kind])
    overcharge(devnet)
    shown["payer"] = pay_by_hand(devnet)

    act(devnet, JUROR, "stake", "stake", "10000")
    devnet.run("devnet", "advance", "2s")
    act(devnet, CLIENT, "dispute", "raise", shown["payer"]["session"], "--statement", "no answer")
    act(devnet, JUROR, "juror", "commit", "1", "uphold")

    for kind, store in (("sqlite", home / "index.sqlite"), ("postgres", database)):
        # The demo's listings are found once its node has been visited.
        with upgrades.running_index(devnet, store) as url:
            until(lambda url=url: upgrades.index_shows(devnet, url)["disputes"]["items"])
            until(lambda url=url: ["1", "wordcount"] in upgrades.index_shows(devnet, url)["found"])
        with (
            upgrades.as_instance(devnet, shown["instance"], stalled=True) as stalled,
            upgrades.running_index(stalled, store) as url,
        ):
            shown[f"index-{kind}"] = upgrades.index_shows(devnet, url)
        shown[f"earnings-{kind}"] = ask(devnet, "node", "earnings", *ledgers[kind])
    for folder in sorted(home.glob("agent-*")):
        shown[folder.name] = ask(devnet, "sessions", "--all", "--state-dir", folder)
    shown["evidence"] = ask(devnet, "evidence", "verify", home / "evidence-sqlite.json")
    shown["pending"] = leave_pending(devnet)
    return shown


def main(program: Path, out: Path) -> None:
    postgres = find_postgres()
    assert postgres, "PostgreSQL is not installed"
    with tempfile.TemporaryDirectory() as scratch, running_postgres(postgres) as database:
        home = Path(scratch)
        with running_devnet(program, home) as devnet:
            shown = write(devnet, database)
            out.mkdir()
            shutil.copy(home / "devnet/deployments.json", out)
        (out / "shown.json").write_text(json.dumps(shown, indent=1) + "\n")
        shutil.copyfile(home / "payer.json", out / "payer.json")
        shutil.copyfile(home / "evidence-sqlite.json", out / "evidence.json")
        for pattern in ("*.sqlite", "ledger/ledger-*.sqlite", "agent-*/a*.sqlite"):
            for file in home.glob(pattern):
                sql(file, "PRAGMA wal_checkpoint(TRUNCATE)")
                copy = out / file.relative_to(home)
                copy.parent.mkdir(exist_ok=True)
                shutil.copyfile(file, copy)
        dump = run(postgres / "pg_dump", "--inserts", "--no-owner", database).stdout
        lines = [line for line in dump.splitlines() if line and not line.startswith(("--", "\\"))]
        (out / "postgres.sql").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
