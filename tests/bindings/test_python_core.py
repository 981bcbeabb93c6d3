"""The Python package's core, against the shared vectors and eth-account."""

import base64
import inspect
import json
import pickle
import sys
from pathlib import Path
from typing import Any

import pytest
from devnet import ROOT, USDC, Devnet, run
from eth_account import Account
from eth_account.messages import encode_typed_data
from eth_account.signers.local import LocalAccount

import aioum

VECTORS = json.loads((ROOT / "vectors/vectors.json").read_text())
BOUND = VECTORS["boundCall"]
KEY = VECTORS["vouchers"][0]["key"]
MANAGER = BOUND["paymentManager"]
Case = dict[str, Any]


def unhex(text: str) -> bytes:
    return bytes.fromhex(text[2:])


def voucher(case: Case) -> tuple[int, str, int, int]:
    return (
        case["chainId"],
        case["paymentManager"],
        int(case["sessionId"]),
        int(case["cumulativeAmount"]),
    )


@pytest.mark.parametrize("case", VECTORS["vouchers"])
def test_vouchers(case: Case) -> None:
    signature = aioum.sign_voucher(aioum.LocalSigner(case["key"]), *voucher(case))
    assert aioum.voucher_digest(*voucher(case)) == unhex(case["digest"])
    assert signature == unhex(case["signature"])
    assert aioum.recover_voucher_signer(*voucher(case), signature) == case["signer"]


@pytest.mark.parametrize("case", VECTORS["rejectedSignatures"])
def test_rejected_signatures(case: Case) -> None:
    with pytest.raises(aioum.InvalidSignature):
        aioum.recover_voucher_signer(*voucher(case), unhex(case["signature"]))


@pytest.mark.parametrize("case", VECTORS["sessions"])
def test_sessions(case: Case) -> None:
    domain, given = aioum.Domain(case["chainId"], case["paymentManager"]), case["terms"]
    terms = aioum.Terms(
        client=given["client"],
        service_id=int(given["serviceId"]),
        operator=given["operator"],
        asset=given["asset"],
        deposit=int(given["deposit"]),
        session_key=given["sessionKey"],
        max_price=int(given["maxPrice"]),
        salt=unhex(given["salt"]),
    )
    token, expires = aioum.TokenDomain("USD Coin", "2"), case["expires"]
    assert aioum.session_id(domain, terms) == int(case["sessionId"])
    opening = aioum.Authorization(domain, "USDC", terms, token, expires)
    requests = {
        "eip3009Digest": opening.signing_request(),
        "permit2Digest": aioum.Authorization(
            domain, "USDC", terms, None, expires
        ).signing_request(),
        "permitDigest": aioum.permit_requests(domain, "USDC", terms, token, 0, expires)[0],
    }
    assert {name: request.digest for name, request in requests.items()} == {
        name: unhex(case[name]) for name in requests
    }
    fee = case["withFee"]
    health = {"ok": True, "relayer": fee["relay"], "fee": fee["amount"]}
    with_fee = opening.for_facilitator(json.dumps(health).encode())
    assert with_fee.signing_request().digest == unhex(fee["eip3009Digest"])
    with pytest.raises(aioum.InvalidArgument, match="above the limit"):
        opening.for_facilitator(json.dumps(health | {"fee": "100001"}).encode())
    top_up = opening.top_up(5, 7, expires).signed(bytes(65))
    assert top_up.path == "/topup/eip3009"
    assert json.loads(top_up.body)["topUp"] == {
        "sessionId": case["sessionId"],
        "deposited": "5",
        "amount": "7",
    }


@pytest.mark.parametrize("case", VECTORS["splits"])
def test_splits(case: Case) -> None:
    split = aioum.split_fees(int(case["gross"]), case["protocolFeeBps"], case["delegatorShareBps"])
    assert split == aioum.Split(int(case["treasury"]), int(case["stakers"]), int(case["operator"]))


@pytest.mark.parametrize("case", VECTORS["amounts"])
def test_amounts(case: Case) -> None:
    amount = aioum.parse_amount(case["text"])
    assert (amount.asset, int(amount), str(amount)) == (
        case["asset"],
        int(case["units"]),
        case["printed"],
    )


@pytest.mark.parametrize("case", VECTORS["rejectedAmounts"])
def test_rejected_amounts(case: Case) -> None:
    with pytest.raises(aioum.InvalidAmount):
        aioum.parse_amount(case["text"])


@pytest.mark.parametrize("case", VECTORS["challenges"])
def test_challenges(case: Case) -> None:
    expected = aioum.Challenge(case["network"], case["asset"], int(case["amount"]), case["payTo"])
    assert aioum.parse_challenge(case["header"]) == expected


@pytest.mark.parametrize("case", VECTORS["rejectedChallenges"])
def test_rejected_challenges(case: Case) -> None:
    with pytest.raises(aioum.InvalidChallenge):
        aioum.parse_challenge(case["header"])


def verified_node(node_key: str = BOUND["nodeKey"]) -> aioum.VerifiedNode:
    domain, hello = aioum.Domain(BOUND["chainId"], MANAGER), BOUND["hello"]
    address, answer = aioum.LocalSigner(node_key).address, json.dumps(hello).encode()
    return aioum.VerifiedNode(domain, hello["operator"], address, unhex(hello["nonce"]), answer)


def new_payer(deposited: int = 5 * USDC) -> aioum.Payer:
    key, session_id = aioum.LocalSigner(BOUND["sessionKey"]), int(BOUND["payment"]["sessionId"])
    return aioum.Payer(
        verified_node(), session_id, key, price=USDC, deposited=deposited, window=2 * USDC
    )


def test_a_bound_call_across_a_restart() -> None:
    payer, call_id = new_payer(), unhex(BOUND["payment"]["callId"])
    request = payer.call(BOUND["tool"], BOUND["arguments"], call_id=call_id)
    assert json.loads(request.body)["params"]["payment"] == BOUND["payment"]

    payer = aioum.Payer.restore(payer.save(), aioum.LocalSigner(BOUND["sessionKey"]))
    assert payer.open_calls == [call_id]
    cancel, response = payer.cancel(call_id), BOUND["response"].encode()
    receipt = base64.b64encode(json.dumps(BOUND["receipt"]).encode()).decode()
    with pytest.raises(aioum.InvalidReceipt):
        payer.receive(cancel, 200, receipt, response + b" ")
    with pytest.raises(aioum.Refused) as refused:
        payer.receive(cancel, 502, None, b"Bad Gateway")
    assert refused.value.reason == "internal"
    assert payer.receive(cancel, 200, receipt, response) == aioum.Answer(
        aioum.Ending.DELIVERED, BOUND["response"]
    )
    assert (payer.open_calls, payer.tally) == ([], aioum.Tally(paid=USDC, lost=0, signed=USDC))


def test_a_payer_signs_nothing_past_its_deposit_or_window() -> None:
    payer = new_payer(deposited=USDC + 1)
    payer.call("echo")
    with pytest.raises(aioum.DepositShort) as short:
        payer.call("echo")
    assert short.value.missing == USDC - 1
    payer.set_deposited(9 * USDC)
    payer.call("echo")
    with pytest.raises(aioum.WindowFull):
        payer.call("echo")
    assert payer.tally.signed == 2 * USDC


def test_a_saved_payer_is_refused_if_newer_damaged_or_anothers() -> None:
    saved, key = new_payer().save(), aioum.LocalSigner(BOUND["sessionKey"])
    with pytest.raises(aioum.StoreFailed, match="format 2"):
        aioum.Payer.restore(json.dumps(json.loads(saved) | {"version": 2}), key)
    with pytest.raises(aioum.StoreFailed, match="damaged"):
        aioum.Payer.restore(saved[:-9], key)
    with pytest.raises(aioum.InvalidArgument, match=key.address):
        aioum.Payer.restore(saved, aioum.LocalSigner(KEY))


def test_a_false_node_or_offer_is_refused(devnet: Devnet) -> None:
    with pytest.raises(aioum.UntrustedNode):
        verified_node(node_key=KEY)
    deployments = aioum.Deployments(json.dumps(devnet.deployments))

    def post(url: str, request: aioum.Request) -> bytes:
        headers = {"content-type": "application/json"}
        return devnet.http.post(url + request.path, content=request.body, headers=headers).content

    def check(offer: aioum.Offer) -> str:
        listing = post(devnet.rpc_url, aioum.offer_query(deployments, offer))
        return aioum.check_offer(deployments, offer, listing)

    offer = aioum.read_offers(post(devnet.node_url, aioum.Request.unpaid("echo")))[0]
    assert check(offer) == offer.operator
    lies = {
        "price": 2 * USDC,
        "operator": MANAGER,
        "service_id": 10**9,
        "domain": aioum.Domain(1, MANAGER),
    }
    for name, lie in lies.items():
        with pytest.raises(aioum.UntrustedNode):
            check(aioum.Offer(**vars(offer) | {name: lie}))
    with pytest.raises(aioum.ChainFailed):
        aioum.check_offer(deployments, offer, b"<html>")


def test_the_core_only_example_pays(devnet: Devnet, account: LocalAccount) -> None:
    before = devnet.balance(account.address)
    assert run(sys.executable, ROOT / "examples/python/core_only.py").stdout.startswith("DELIVERED")
    assert before - devnet.balance(account.address) == USDC


def test_every_kind_of_signer_signs_the_same(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    case, account = VECTORS["vouchers"][0], Account.from_key(KEY)
    keystore = tmp_path / "key.json"
    keystore.write_text(json.dumps(Account.encrypt(KEY, "pw", kdf="pbkdf2", iterations=2)))
    monkeypatch.setenv("AIOUM_PASSWORD", "pw")

    def from_typed_data(request: aioum.SigningRequest) -> bytes:
        return account.sign_message(encode_typed_data(full_message=request.typed_data)).signature

    async def later(request: aioum.SigningRequest) -> bytes:
        return from_typed_data(request)

    callbacks = [aioum.CallbackSigner(account.address, sign) for sign in (from_typed_data, later)]
    for signer in [
        KEY,
        f" {KEY[2:].upper()}\r\n",
        unhex(KEY),
        keystore,
        str(keystore),
        account,
        *callbacks,
    ]:
        assert aioum.sign_voucher(signer, *voucher(case)) == unhex(case["signature"])
    with pytest.raises(aioum.InvalidKey, match="password"):
        aioum.LocalSigner.from_keystore(keystore, "wrong")


def test_a_key_is_never_shown() -> None:
    signer = aioum.LocalSigner(KEY)
    assert repr(signer) == f"<LocalSigner {signer.address}>"
    with pytest.raises(TypeError):
        pickle.dumps(signer)
    for mistake in (
        lambda: aioum.LocalSigner(KEY + "0"),
        lambda: aioum.voucher_digest(1, KEY, 1, 1),
    ):
        with pytest.raises(aioum.InvalidArgument) as error:
            mistake()
        assert KEY[2:12] not in str(error.value)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((1, "0x12", 1, 1), aioum.InvalidArgument),
        ((1, MANAGER, -1, 1), aioum.InvalidArgument),
        ((1, MANAGER, 1, 2**256), aioum.InvalidArgument),
        ((-1, MANAGER, 1, 1), ValueError),
        ((1, MANAGER, 1, 1.5), TypeError),
        ((1, MANAGER, "1", 1), TypeError),
        ((1, None, 1, 1), TypeError),
    ],
)
def test_a_malformed_voucher_is_a_clear_error(arguments: Any, error: type[Exception]) -> None:
    with pytest.raises(error):
        aioum.voucher_digest(*arguments)


def test_a_malformed_record_field_is_a_clear_error() -> None:
    with pytest.raises(aioum.InvalidArgument, match="address"):
        aioum.VerifiedNode(aioum.Domain(1, "nowhere"), MANAGER, MANAGER, bytes(32), b"")
    with pytest.raises(aioum.InvalidArgument, match="32 bytes, not 3"):
        aioum.hello_path(b"abc")


def test_amounts_do_arithmetic_within_one_asset() -> None:
    one, half = aioum.parse_amount("1 USDC"), aioum.parse_amount("0.5 USDC")
    assert (half + half, 2 * half, f"{half - one:>10}") == (one, one, " -0.5 USDC")
    assert half < one
    assert not one - one
    assert pickle.loads(pickle.dumps(one)) in {one}
    with pytest.raises(TypeError):
        assert one < aioum.parse_amount("1 ETH")


@pytest.mark.usefixtures("account")
def test_deployments_and_abis(devnet: Devnet) -> None:
    deployments = aioum.load_deployments()
    assert deployments == aioum.load_deployments(devnet.home / "devnet/deployments.json")
    assert deployments == pickle.loads(pickle.dumps(deployments))
    assert deployments.payment_manager == deployments["paymentManager"]
    assert deployments.usdc.lower() == devnet.deployments["usdc"].lower()
    assert deployments.chain_id == 31337
    assert "settle" in {entry.get("name") for entry in aioum.abi_of("PaymentManager")}
    with pytest.raises(aioum.InvalidNetwork, match="no public deployment"):
        aioum.load_deployments("base")


def test_python_has_every_native_error_and_status_and_documents_its_names() -> None:
    native = aioum._native
    errors = {name: cls for name, cls in vars(native.AioumError).items() if name[0].isupper()}
    assert len(errors) > 20
    for name, cls in errors.items():
        figures = set(inspect.signature(cls.__init__).parameters) - {"self", "message"}
        assert set(inspect.get_annotations(getattr(aioum, name))) >= figures
    assert {s.name: s.value for s in aioum.SessionStatus} == {
        s.name: s.value for s in native.SessionStatus
    }
    assert [name for name in aioum.__all__ if not getattr(aioum, name).__doc__] == []
