"""A client that knows only the HTTP APIs and the EIP-712 types, and uses no AIOUM code."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import pytest
from devnet import USDC, Devnet, running_devnet, until
from eth_account import Account
from eth_account.messages import encode_typed_data
from eth_account.signers.local import LocalAccount
from eth_utils.crypto import keccak

CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
ZERO = "0x" + "00" * 20
DEPOSIT = 10 * USDC

Json = dict[str, Any]


def struct(fields: str) -> list[dict[str, str]]:
    return [dict(zip(("type", "name"), field.split(), strict=True)) for field in fields.split(",")]


VOUCHER = {"PaymentVoucher": struct("uint256 sessionId, uint256 cumulativeAmount")}
TERMS = {
    "SessionTerms": struct(
        "address client, uint256 serviceId, address operator, address asset, uint256 deposit,"
        "address sessionKey, uint256 maxPrice, bytes32 salt"
    )
}
AUTHORIZATION = {
    "ReceiveWithAuthorization": struct(
        "address from, address to, uint256 value,"
        "uint256 validAfter, uint256 validBefore, bytes32 nonce"
    )
}
PERMIT2 = {
    "PermitWitnessTransferFrom": struct(
        "TokenPermissions permitted, address spender, uint256 nonce, uint256 deadline,"
        "SessionTerms witness"
    ),
    "TokenPermissions": struct("address token, uint256 amount"),
    **TERMS,
}


@dataclass
class Client:
    net: Devnet
    account: LocalAccount

    def domain(self, contract: str, name: str, **version: str) -> Json:
        deployed = self.net.deployments
        return {
            "name": name,
            **version,
            "chainId": deployed["chainId"],
            "verifyingContract": deployed[contract],
        }

    @property
    def aioum(self) -> Json:
        return self.domain("paymentManager", "AIOUM", version="2")

    def sign(self, domain: Json, types: Json, message: Json) -> str:
        return f"0x{self.account.sign_typed_data(domain, types, message).signature.hex()}"

    def get(self, url: str) -> Any:
        return self.net.http.get(url).raise_for_status().json()

    def service(self, index: int = 0) -> Any:
        return self.get(f"{self.net.node_url}/services")[index]

    def terms(self, asset: str, service: int = 0) -> Json:
        return {
            "client": self.account.address,
            "serviceId": int(self.service(service)["serviceId"]),
            "operator": self.get(f"{self.net.node_url}/health")["operator"],
            "asset": self.net.deployments[asset],
            "deposit": DEPOSIT,
            "sessionKey": ZERO,
            "maxPrice": DEPOSIT,
            "salt": f"0x{secrets.token_hex(32)}",
        }

    def session_id(self, terms: Json) -> int:
        message = encode_typed_data(self.aioum, TERMS, terms)
        return int.from_bytes(
            keccak(b"\x19" + message.version + message.header + message.body), "big"
        )

    def eip3009_body(self, terms: Json, *, signed: bool) -> Json:
        life = {"validAfter": 0, "validBefore": 2**48}
        signature: Json = {"v": 0, "r": "0x0", "s": "0x0"}
        if signed:
            message = {
                "from": terms["client"],
                "to": self.aioum["verifyingContract"],
                "value": DEPOSIT,
                **life,
            }
            message["nonce"] = f"0x{self.session_id(terms):064x}"
            whole = self.sign(self.domain("usdc", "USD Coin", version="2"), AUTHORIZATION, message)
            signature = {"v": int(whole[130:], 16), "r": whole[:66], "s": f"0x{whole[66:130]}"}
        named = {"serviceId": terms["serviceId"], "asset": terms["asset"], "from": terms["client"]}
        return {**named, "amount": str(DEPOSIT), "nonce": terms["salt"], **life, **signature}

    def relay(self, path: str, body: Json) -> httpx.Response:
        return self.net.http.post(f"{self.net.facilitator_url}{path}", json=body)

    def open(self) -> int:
        opened = self.relay("/open/eip3009", self.eip3009_body(self.terms("usdc"), signed=False))
        return int(opened.raise_for_status().json()["sessionId"])

    def payment(self, session: int, amount: int, domain: Json | None = None) -> Json:
        signature = self.sign(
            domain or self.aioum, VOUCHER, {"sessionId": session, "cumulativeAmount": amount}
        )
        return {"sessionId": str(session), "cumulativeAmount": str(amount), "signature": signature}

    def rpc(self, method: str, **params: Any) -> httpx.Response:
        request = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
        return self.net.http.post(f"{self.net.node_url}/mcp", json=request)

    def call(self, payment: Json, name: str = "echo", text: str = "hello") -> httpx.Response:
        return self.rpc("tools/call", name=name, arguments={"text": text}, payment=payment)

    def buy(self, session: int, amount: int, name: str = "echo", text: str = "hello") -> str:
        answer = self.call(self.payment(session, amount), name, text)
        assert answer.status_code == 200, answer.text
        [content] = answer.json()["result"]["content"]
        assert content["type"] == "text"
        return str(content["text"])

    def settle(self, session: int) -> Any:
        settled = self.net.http.post(
            f"{self.net.node_url}/settle", json={"sessionId": str(session)}
        )
        assert settled.status_code == 200, settled.text
        return settled.json()


@pytest.fixture
def client(devnet: Devnet) -> Client:
    return Client(devnet, devnet.new_account(100 * USDC))


def test_the_demo_story(aioum_bin: Path, tmp_path: Path) -> None:
    with running_devnet(aioum_bin, tmp_path) as net:
        Account.enable_unaudited_hdwallet_features()
        account = Account.from_mnemonic("test " * 11 + "junk", account_path="m/44'/60'/0'/0/2")
        client, accounts = Client(net, account), net.rpc("eth_accounts")
        holders = [accounts[2], accounts[1], accounts[9], net.deployments["stakingManager"]]
        before = [net.balance(holder) for holder in holders]

        relay, node = (client.get(f"{url}/health") for url in (net.facilitator_url, net.node_url))
        service = client.service()
        assert (relay["ok"], relay["relayer"].lower()) == (True, accounts[3])
        assert (node["ok"], node["operator"].lower(), node["serviceId"]) == (
            True,
            accounts[1],
            service["serviceId"],
        )
        assert (service["category"], int(service["pricePerCall"])) == ("mcp:demo-tools", USDC)
        assert [asset.lower() for asset in service["acceptedAssets"]] == [
            net.deployments["usdc"].lower()
        ]
        assert "descriptorURI" in service
        tools = client.rpc("tools/list").json()["result"]["tools"]
        assert [tool["name"] for tool in tools] == ["wordcount", "echo"]
        assert all(
            tool["description"] and "text" in tool["inputSchema"]["properties"] for tool in tools
        )

        session = client.open()
        for n in (1, 2, 3):
            assert client.buy(session, n * USDC, "wordcount", "word " * n) == str(n)
        settled = client.settle(session)

        assert int(settled["cumulativeAmount"]) == 3 * USDC
        assert net.rpc("eth_getTransactionReceipt", settled["txHash"])["status"] == "0x1"
        assert client.settle(session) == settled
        moved = [net.balance(holder) - held for holder, held in zip(holders, before, strict=True)]
        assert moved == [-3 * USDC, 2_550_000, 150_000, 300_000]


def test_an_unpaid_call_says_how_to_pay(client: Client) -> None:
    refused = client.rpc("tools/call", name="echo", arguments={"text": "hello"})
    assert refused.status_code == 402
    challenge = refused.headers["www-authenticate"]
    assert challenge.startswith("AIOUMVoucher ")
    assert all(f"{name}=" in challenge for name in ("network", "asset", "amount", "payTo"))
    error = refused.json()["error"]
    assert (error["code"], int(error["data"]["required"])) == (402, USDC)
    assert {"asset", "sessionId"} <= error["data"].keys()

    offer = refused.json()["accepts"][0]
    assert (offer["scheme"], int(offer["maxAmountRequired"])) == ("aioum-voucher", USDC)
    assert offer["asset"].lower() == client.net.deployments["usdc"].lower()
    assert {"network", "payTo"} <= offer.keys()
    assert offer["extra"]["howToPay"]
    session, voucher = client.open(), offer["extra"]["voucher"]
    assert voucher["types"]["PaymentVoucher"] == VOUCHER["PaymentVoucher"]
    assert client.call(client.payment(session, USDC, voucher["domain"])).status_code == 200
    client.settle(session)


def test_a_signed_open_is_bound_to_its_terms_and_deposits_once(client: Client) -> None:
    terms = client.terms("usdc")
    body = client.eip3009_body(terms, signed=True)
    for change in (
        {"amount": str(2 * DEPOSIT)},
        {"sessionKey": Account.create().address},
        {"asset": "?"},
    ):
        refused = client.relay("/open/eip3009", body | change)
        assert (refused.status_code, type(refused.json()["error"])) == (400, str)

    opened = client.relay("/open/eip3009", body).json()
    session = client.session_id(terms)
    assert int(opened["sessionId"]) == session
    assert client.relay("/open/eip3009", body).json() == opened
    assert client.net.balance(client.account.address) == 90 * USDC
    assert client.buy(session, USDC, text="signed") == "signed"
    client.settle(session)
    assert client.net.balance(client.account.address) == 99 * USDC
    assert client.net.rpc("eth_getTransactionCount", client.account.address, "latest") == "0x0"


def test_a_relayed_permit2_open_pays_in_usdt(client: Client) -> None:
    net, me = client.net, client.account.address
    approve = f"0x095ea7b3{int(net.deployments['permit2'], 16):064x}{DEPOSIT:064x}"
    approval = {
        "to": net.deployments["usdt"],
        "data": approve,
        "nonce": 0,
        "gas": 100_000,
        "gasPrice": 10**10,
    }
    signed = client.account.sign_transaction(approval | {"chainId": net.deployments["chainId"]})
    sent = net.rpc("eth_sendRawTransaction", f"0x{signed.raw_transaction.hex()}")
    until(lambda: net.rpc("eth_getTransactionReceipt", sent))

    terms, deadline = client.terms("usdt", service=1), int(time.time()) + 3600
    session = client.session_id(terms)
    permit = {
        "permitted": {"token": terms["asset"], "amount": DEPOSIT},
        "spender": net.deployments["paymentManager"],
        "nonce": session,
        "deadline": deadline,
        "witness": terms,
    }
    signature = client.sign(client.domain("permit2", "Permit2"), PERMIT2, permit)
    opened = client.relay(
        "/open/permit2", {"terms": terms, "deadline": deadline, "signature": signature}
    )

    assert int(opened.json()["sessionId"]) == session
    assert [client.buy(session, n * USDC, text=str(n)) for n in (1, 2)] == ["1", "2"]
    client.settle(session)
    assert net.balance(me, "usdt") == 98 * USDC


def high_s(payment: Json) -> Json:
    r, s, v = (
        payment["signature"][:66],
        int(payment["signature"][66:130], 16),
        int(payment["signature"][130:], 16),
    )
    return payment | {"signature": f"{r}{CURVE_ORDER - s:064x}{55 - v:02x}"}


def post(client: Client, body: bytes) -> httpx.Response:
    headers = {"content-type": "application/json"}
    return client.net.http.post(f"{client.net.node_url}/mcp", content=body, headers=headers)


# Each follows one honest call, so the next voucher is for 2 USDC.
BAD_INPUT: dict[str, tuple[int, Callable[[Client, int], httpx.Response]]] = {
    "short signature": (
        400,
        lambda c, s: c.call(c.payment(s, 2 * USDC) | {"signature": "0x1234"}),
    ),
    "no signature": (
        400,
        lambda c, s: c.call({"sessionId": str(s), "cumulativeAmount": "2000000"}),
    ),
    "negative amount": (
        400,
        lambda c, s: c.call(c.payment(s, 2 * USDC) | {"cumulativeAmount": "-1"}),
    ),
    "changed amount": (
        402,
        lambda c, s: c.call(c.payment(s, USDC) | {"cumulativeAmount": "2000000"}),
    ),
    "another signer": (
        402,
        lambda c, s: c.call(Client(c.net, Account.create()).payment(s, 2 * USDC)),
    ),
    "another chain": (
        402,
        lambda c, s: c.call(c.payment(s, 2 * USDC, c.aioum | {"chainId": 8453})),
    ),
    "high s": (400, lambda c, s: c.call(high_s(c.payment(s, 2 * USDC)))),
    "too small": (402, lambda c, s: c.call(c.payment(s, 2 * USDC - 1))),
    "used voucher": (402, lambda c, s: c.call(c.payment(s, USDC), text="a second call")),
    "over the deposit": (402, lambda c, s: c.call(c.payment(s, DEPOSIT + 1))),
    "unknown session": (402, lambda c, s: c.call(c.payment(s + 1, 2 * USDC))),
    "unknown tool": (404, lambda c, s: c.call(c.payment(s, 2 * USDC), name="nothing")),
    "unknown method": (404, lambda c, _: c.rpc("tools/nothing")),
    "broken JSON": (400, lambda c, _: post(c, b'{"jsonrpc": "2.0", "method": ')),
    "deep JSON": (400, lambda c, _: post(c, b"[" * 100_000)),
    "oversized body": (413, lambda c, s: c.call(c.payment(s, 2 * USDC), text="x" * (20 << 20))),
}


@pytest.mark.parametrize("name", BAD_INPUT)
def test_bad_input_is_refused_and_costs_nothing(client: Client, name: str) -> None:
    status, send = BAD_INPUT[name]
    session = client.open()
    client.buy(session, USDC)

    refused = send(client, session)
    assert refused.status_code == status, refused.text
    assert "result" not in refused.json()
    assert refused.json()["error"]["message"]

    assert client.buy(session, 2 * USDC, text="still works") == "still works"
    assert int(client.settle(session)["cumulativeAmount"]) == 2 * USDC
    assert client.net.balance(client.account.address) == 98 * USDC
