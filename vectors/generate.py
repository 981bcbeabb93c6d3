"""Prints vectors.json. It uses eth-account and the standard library, and no AIOUM code."""

import hashlib
import hmac
import json
from typing import Any

from eth_account import Account
from eth_account.messages import SignableMessage, encode_typed_data
from eth_keys.backends.native.jacobian import fast_multiply
from eth_keys.constants import SECPK1_G, SECPK1_N
from eth_utils.crypto import keccak

Json = dict[str, Any]

MANAGER = "0x5FbDB2315678afecb367f032d93F642f64180aa3"
USDC = "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913"
PERMIT2 = "0x000000000022D473030F116dDEE9F6B43aC78BA3"
ZERO = "0x" + "00" * 20
PAYER, SESSION_KEY, NODE_KEY = (keccak(name) for name in (b"payer", b"session", b"node"))
TERMS = (
    "address client,uint256 serviceId,address operator,address asset,uint256 deposit,"
    "address sessionKey,uint256 maxPrice,bytes32 salt"
)


def hex_of(data: bytes) -> str:
    return "0x" + bytes(data).hex()


def address_of(key: bytes) -> str:
    return str(Account.from_key(key).address)


def typed(domain: Json, message: Json, **types: str) -> SignableMessage:
    declared = {
        name: [dict(zip(("type", "name"), f.split(), strict=True)) for f in fields.split(",")]
        for name, fields in types.items()
    }
    return encode_typed_data(domain, declared, message)


def digest(message: SignableMessage) -> bytes:
    return keccak(b"\x19\x01" + message.header + message.body)


def sign(message: SignableMessage, key: bytes) -> bytes:
    return bytes(Account.sign_message(message, key).signature)


def aioum(chain_id: int) -> Json:
    return {"name": "AIOUM", "version": "2", "chainId": chain_id, "verifyingContract": MANAGER}


def voucher(name: str, chain_id: int, session_id: int, amount: int, key: bytes = PAYER) -> Json:
    message = typed(
        aioum(chain_id),
        {"sessionId": session_id, "cumulativeAmount": amount},
        PaymentVoucher="uint256 sessionId,uint256 cumulativeAmount",
    )
    return {
        "name": name,
        "chainId": chain_id,
        "paymentManager": MANAGER,
        "sessionId": str(session_id),
        "cumulativeAmount": str(amount),
        "key": hex_of(key),
        "signer": address_of(key),
        "digest": hex_of(digest(message)),
        "signature": hex_of(sign(message, key)),
    }


def rejected_signatures() -> list[Json]:
    good = voucher("", 31337, 1, 1_000_000)
    whole = bytes.fromhex(good["signature"][2:])
    r, s, v = whole[:32], whole[32:64], whole[64]
    high_s = (SECPK1_N - int.from_bytes(s, "big")).to_bytes(32, "big")
    compact = r + (int.from_bytes(s, "big") | (v - 27) << 255).to_bytes(32, "big")
    cases = [
        ("high s", r + high_s + bytes([55 - v]), "highS"),
        ("v of 0 or 1", r + s + bytes([v - 27]), "recoveryByte"),
        ("v of 29", r + s + bytes([29]), "recoveryByte"),
        ("compact, by EIP-2098", compact, "length"),
        ("a byte too many", whole + b"\0", "length"),
        ("empty", b"", "length"),
        ("all zero", bytes(65), "recoveryByte"),
        ("r of zero", bytes(32) + s + bytes([v]), "unrecoverable"),
        ("s of zero", r + bytes(32) + bytes([v]), "unrecoverable"),
        ("r of the curve order", SECPK1_N.to_bytes(32, "big") + s + bytes([v]), "unrecoverable"),
        ("r of no point", (5).to_bytes(32, "big") + s + bytes([v]), "unrecoverable"),
    ]
    return [good | {"name": n, "signature": hex_of(bad), "error": e} for n, bad, e in cases]


def session(chain_id: int, session_key: str, deposit: int) -> Json:
    terms = {
        "client": address_of(PAYER),
        "serviceId": 7,
        "operator": address_of(NODE_KEY),
        "asset": USDC,
        "deposit": deposit,
        "sessionKey": session_key,
        "maxPrice": 1_000_000,
        "salt": hex_of(keccak(b"salt")),
    }
    session_id = digest(typed(aioum(chain_id), terms, SessionTerms=TERMS))
    token = {"name": "USD Coin", "version": "2", "chainId": chain_id, "verifyingContract": USDC}
    payer, expires = terms["client"], 1_800_000_000

    def transfers(value: int, nonce: bytes) -> Json:
        window = {"validAfter": 0, "validBefore": expires}
        eip3009 = typed(
            token,
            {"from": payer, "to": MANAGER, "value": value, "nonce": nonce} | window,
            ReceiveWithAuthorization="address from,address to,uint256 value,uint256 validAfter,"
            "uint256 validBefore,bytes32 nonce",
        )
        permit2 = typed(
            {"name": "Permit2", "chainId": chain_id, "verifyingContract": PERMIT2},
            {
                "permitted": {"token": USDC, "amount": value},
                "spender": MANAGER,
                "nonce": int.from_bytes(nonce, "big"),
                "deadline": expires,
                "witness": terms,
            },
            PermitWitnessTransferFrom="TokenPermissions permitted,address spender,uint256 nonce,"
            "uint256 deadline,SessionTerms witness",
            SessionTerms=TERMS,
            TokenPermissions="address token,uint256 amount",
        )
        return {"eip3009Digest": hex_of(digest(eip3009)), "permit2Digest": hex_of(digest(permit2))}

    permit = typed(
        token,
        {"owner": payer, "spender": MANAGER, "value": deposit, "nonce": 0, "deadline": expires},
        Permit="address owner,address spender,uint256 value,uint256 nonce,uint256 deadline",
    )
    opening = typed(
        aioum(chain_id),
        {"terms": terms, "deadline": expires},
        OpenSession="SessionTerms terms,uint256 deadline",
        SessionTerms=TERMS,
    )
    relay, fee = address_of(keccak(b"relay")), 10_000
    with_fee = typed(
        aioum(chain_id),
        {"deposit": session_id, "relay": relay, "amount": fee},
        RelayFee="bytes32 deposit,address relay,uint256 amount",
    )
    return {
        "chainId": chain_id,
        "paymentManager": MANAGER,
        "terms": {name: str(value) for name, value in terms.items()},
        "sessionId": str(int.from_bytes(session_id, "big")),
        "expires": expires,
        **transfers(deposit, session_id),
        "permitDigest": hex_of(digest(permit)),
        "openDigest": hex_of(digest(opening)),
        "withFee": {"relay": relay, "amount": str(fee)}
        | transfers(deposit + fee, digest(with_fee)),
    }


def split(gross: int, fee_bps: int, share_bps: int) -> Json:
    treasury, stakers = gross * fee_bps // 10_000, gross * share_bps // 10_000
    return {
        "gross": str(gross),
        "protocolFeeBps": fee_bps,
        "delegatorShareBps": share_bps,
        "treasury": str(treasury),
        "stakers": str(stakers),
        "operator": str(gross - treasury - stakers),
    }


def bound_call() -> Json:
    """The first call of a bound session, and its receipt."""
    chain_id, session_id, price, call_id = 31337, 42, 1_000_000, bytes(range(16))
    node_point = fast_multiply(SECPK1_G, int.from_bytes(NODE_KEY, "big"))
    shared = fast_multiply(node_point, int.from_bytes(SESSION_KEY, "big"))[0].to_bytes(32, "big")
    info = chain_id.to_bytes(8, "big") + bytes.fromhex(MANAGER[2:]) + session_id.to_bytes(32, "big")
    key = hmac.digest(hmac.digest(b"AIOUM call key", shared, "sha256"), info + b"\1", "sha256")
    fields = (b"tools/call", b"echo", '{"n":1,"text":"é"}'.encode())
    request = hashlib.sha256(b"".join(len(f).to_bytes(8, "big") + f for f in fields)).digest()
    response = '{"content":[{"type":"text","text":"é"}]}'
    stated = {
        "responseHash": hex_of(hashlib.sha256(response.encode()).digest()),
        "sessionId": str(session_id),
        "price": str(price),
        "time": 1_800_000_000,
    }
    leaf = typed(
        aioum(chain_id),
        stated | {"callId": call_id, "requestHash": request, "outcome": 0},
        CallReceipt="uint256 sessionId,bytes16 callId,bytes32 requestHash,bytes32 responseHash,"
        "uint8 outcome,uint256 price,uint64 time",
    )
    batch = typed(aioum(chain_id), {"root": keccak(leaf.body)}, ReceiptBatch="bytes32 root")
    hello = {"operator": address_of(NODE_KEY), "nonce": hex_of(keccak(b"nonce"))}
    proof = typed(aioum(chain_id), hello, NodeHello="address operator,bytes32 nonce")
    mac = hmac.digest(key, b"\0" + call_id + request + price.to_bytes(16, "big"), "sha256")
    call = {"id": hex_of(call_id), "requestHash": hex_of(request)}
    return {
        "chainId": chain_id,
        "paymentManager": MANAGER,
        "sessionKey": hex_of(SESSION_KEY),
        "nodeKey": hex_of(NODE_KEY),
        "hello": hello | {"signature": hex_of(sign(proof, NODE_KEY))},
        "tool": "echo",
        "arguments": '{ "text": "\\u00e9", "n": 1.0 }',
        "payment": {
            "sessionId": str(session_id),
            "cumulativeAmount": str(price),
            "signature": voucher("", chain_id, session_id, price, SESSION_KEY)["signature"],
            "callId": call["id"],
            "mac": hex_of(mac),
        },
        "response": response,
        "receipt": {
            "receipt": stated | {"call": call, "outcome": "ok"},
            "path": [],
            "signature": hex_of(sign(batch, NODE_KEY)),
        },
    }


def challenges() -> Json:
    rest = f'asset="{USDC}", amount="1000000", payTo="{MANAGER}"'
    clean = f'AIOUMVoucher network="eip155:8453", {rest}'
    accepted = [
        clean,
        f"aioumvoucher PAYTO={MANAGER.lower()},amount = 1000000 ,, Asset={USDC},"
        'network="eip155:8453"',
        f'Basic realm="a, AIOUMVoucher amount=1", Negotiate YWJj==, {clean}, Bearer amount="9"',
        f'AIOUMVoucher note="say \\"hi\\", ok", network="eip155\\:8453", {rest}',
        f"  {clean}\r\n",
        f"{clean}, {clean.replace('1000000', '2')}",
    ]
    rejected = [
        ("", "absent"),
        ('Basic realm="AIOUMVoucher"', "absent"),
        (f"AIOUMVoucher {rest}", "missing"),
        (f'{clean}, AMOUNT="1"', "repeated"),
        (clean[:-1], "quoting"),
        (clean.replace("1000000", "1.5"), "invalid"),
        (clean.replace("1000000", "-1"), "invalid"),
        (clean.replace(USDC, "0x1234"), "invalid"),
    ]
    parsed = {"network": "eip155:8453", "asset": USDC, "amount": "1000000", "payTo": MANAGER}
    return {
        "challenges": [{"header": header} | parsed for header in accepted],
        "rejectedChallenges": [{"header": header, "error": error} for header, error in rejected],
    }


def amounts() -> Json:
    accepted = [
        ("2.01 USDC", "USDC", 2_010_000, "2.01 USDC"),
        (" 5usdt\r\n", "USDT", 5_000_000, "5 USDT"),
        ("0.000001\u00a0Usdc", "USDC", 1, "0.000001 USDC"),
        (".5 ETH", "ETH", 5 * 10**17, "0.5 ETH"),
        ("1.000000000000000001 ETH", "ETH", 10**18 + 1, "1.000000000000000001 ETH"),
        ("010.500 USDC", "USDC", 10_500_000, "10.5 USDC"),
        ("0 USDC", "USDC", 0, "0 USDC"),
    ]
    rejected = [
        ("0.0000001 USDC", "tooPrecise"),
        ("5", "missingAsset"),
        ("", "missingAsset"),
        ("5 ZAI", "unknownAsset"),
        ("-1 USDC", "notANumber"),
        ("+1 USDC", "notANumber"),
        ("1e3 USDC", "notANumber"),
        ("1.2.3 USDC", "notANumber"),
        ("USDC", "notANumber"),
        ("1,000 USDC", "comma"),
        ("9" * 40 + " ETH", "tooLarge"),
    ]
    return {
        "amounts": [
            {"text": text, "asset": asset, "units": str(units), "printed": printed}
            for text, asset, units, printed in accepted
        ],
        "rejectedAmounts": [{"text": text, "error": error} for text, error in rejected],
    }


def vectors() -> Json:
    return {
        "vouchers": [
            voucher("the first call", 31337, 1, 1_000_000),
            voucher("nothing", 31337, 1, 0),
            voucher("another chain", 8453, 1, 1_000_000),
            voucher("a hash as the id", 8453, int.from_bytes(keccak(b"id"), "big"), 3 * 10**18),
            voucher("the largest numbers", 84532, 2**256 - 1, 2**256 - 1),
            voucher("the largest key", 31337, 2, 2**64 + 1, (SECPK1_N - 1).to_bytes(32, "big")),
        ],
        "rejectedSignatures": rejected_signatures(),
        "sessions": [
            session(31337, ZERO, 10_000_000),
            session(8453, address_of(SESSION_KEY), 2**128 - 1),
        ],
        "splits": [
            split(3_000_000, 500, 1000),
            split(0, 500, 1000),
            split(19, 500, 1000),
            split(999_999, 1, 4999),
            split(2**128 - 1, 500, 1000),
        ],
        "boundCall": bound_call(),
        **amounts(),
        **challenges(),
    }


if __name__ == "__main__":
    print(json.dumps(vectors(), indent=2))
