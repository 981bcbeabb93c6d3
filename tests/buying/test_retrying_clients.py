"""One `create()` of a stock client pays once, however the client retries."""

import asyncio
import pickle
import threading
import time

import anthropic
import groq
import httpx
import httpx2
import openai
import pytest
from apps import serving
from devnet import PATIENCE, USDC, running_devnet, until
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, StreamingResponse
from nodes import new_agent, running_node
from x402 import x402ResourceServer
from x402.http import FacilitatorConfig, HTTPFacilitatorClient, PaymentOption
from x402.http.middleware.fastapi import payment_middleware
from x402.http.types import RouteConfig
from x402.mechanisms.evm.exact import ExactEvmServerScheme
from x402.schemas import AssetAmount

import aioum
import aioum.httpx
import aioum.httpx2

CHAT = {"model": "parrot", "max_tokens": 9, "messages": [{"role": "user", "content": "hello"}]}
ANSWER = {
    "content": [{"type": "text", "text": "hi"}],
    "choices": [{"message": {"role": "assistant", "content": "hi"}}],
}
LIBRARIES = {
    anthropic: (anthropic.Anthropic, httpx2, aioum.httpx2),
    openai: (openai.OpenAI, httpx2, aioum.httpx2),
    groq: (groq.Groq, httpx, aioum.httpx),
}


class Model:
    """Answers once its client has begun a second try."""

    def __init__(self):
        self.runs = 0
        self.retried = threading.Event()
        self.app = FastAPI()
        self.app.post("/{path:path}")(self.answer)

    async def answer(self, request: Request):
        self.runs += 1
        await asyncio.to_thread(self.retried.wait, PATIENCE)
        if (await request.json()).get("stream"):
            events = ['data: {"choices": [{"delta": {"content": "hi"}}]}\n\n', "data: [DONE]\n\n"]
            return StreamingResponse(iter(events), media_type="text/event-stream")
        return ANSWER


@pytest.fixture(scope="module")
def devnet(aioum_bin, tmp_path_factory):
    with running_devnet(aioum_bin, tmp_path_factory.mktemp("home")) as own:
        yield own


@pytest.fixture(scope="module")
def shop(devnet):
    model = Model()
    with serving(model.app) as api, running_node(devnet, "--api", api, "--price", "1 USDC") as node:
        yield model, node.url.rstrip("/")
        model.retried.set()


def client_of(sdk, agent, url, tries, on_retry=lambda: None, **options):
    """A stock client that pays through `agent`, and notes each of its tries."""
    make, library, paying = LIBRARIES[sdk]

    def note(request):
        tries.append(request)
        if request.headers["x-stainless-retry-count"] != "0":
            on_retry()

    http = library.Client(transport=paying.Transport(agent), event_hooks={"request": [note]})
    client = make(base_url=url, api_key="unused", http_client=http, **options)
    return client.messages if sdk is anthropic else client.chat.completions


@pytest.mark.parametrize(
    ("sdk", "stream"), [(anthropic, False), (openai, False), (openai, True), (groq, False)]
)
def test_a_retry_after_a_timeout_gets_the_answer_that_was_paid_for(devnet, shop, sdk, stream):
    model, url = shop
    tries = []
    with new_agent(devnet) as agent:
        model.retried.set()
        client_of(sdk, agent, url, []).create(**CHAT)
        model.retried.clear()
        runs = model.runs

        client = client_of(sdk, agent, url, tries, model.retried.set, timeout=2)
        answer = client.create(**CHAT, stream=stream)
        if stream:
            assert [event.choices[0].delta.content for event in answer] == ["hi"]
        elif sdk is anthropic:
            assert answer.content[0].text == "hi"
        else:
            assert answer.choices[0].message.content == "hi"
    assert len(tries) > 1
    assert model.runs == runs + 1
    assert devnet.balance(agent.address) == 998 * USDC


@pytest.mark.parametrize("sdk", LIBRARIES)
def test_a_spent_budget_is_raised_as_it_is_after_one_try(devnet, shop, sdk):
    tries = []
    with new_agent(devnet, "0.5 USDC") as agent, pytest.raises(aioum.BudgetExceeded) as raised:
        client_of(sdk, agent, shop[1], tries).create(**CHAT)
    assert len(tries) == 1
    assert str(pickle.loads(pickle.dumps(raised.value)).price) == "1 USDC"


@pytest.mark.parametrize("says_so", [True, False])
def test_an_x402_seller_that_settles_and_then_fails_is_paid_once(devnet, says_so):
    network, payee = "eip155:31337", devnet.new_account(1).address
    seller = x402ResourceServer(HTTPFacilitatorClient(FacilitatorConfig(devnet.facilitator_url)))
    seller.register(network, ExactEvmServerScheme())
    token = {"name": "USD Coin", "version": "2"}
    price = AssetAmount(amount=str(USDC), asset=devnet.deployments["usdc"], extra=token)
    route = RouteConfig(PaymentOption(scheme="exact", pay_to=payee, price=price, network=network))
    model = Model()
    model.retried.set()
    model.app.middleware("http")(payment_middleware({"POST /chat/completions": route}, seller))

    @model.app.middleware("http")
    async def fail_after_settling(request, call_next):
        response = await call_next(request)
        if response.status_code != 200:
            return response
        settlement = {"payment-response": response.headers["payment-response"]}
        failure = JSONResponse({}, 500, settlement if says_so else None)
        failure.set_cookie("visit", str(model.runs))
        return failure

    with serving(model.app) as url, new_agent(devnet) as agent:
        with pytest.raises(aioum.ResultLost):
            client_of(openai, agent, url, []).create(**CHAT)
        assert int(agent.spent) == USDC
    assert devnet.balance(payee) == 1 + USDC


def test_an_answer_that_comes_as_its_caller_is_cancelled_goes_to_the_retry(devnet, shop):
    model, url = shop
    model.retried.set()
    network, account = str(devnet.home / "devnet/deployments.json"), devnet.new_account()

    async def main():
        folder = devnet.home / "cancelled"
        async with aioum.AsyncAgent(network, "9 USDC", signer=account, state_dir=folder) as agent:
            await agent.request("POST", f"{url}/first", json=CHAT)
            cancelled = asyncio.create_task(agent.request("POST", f"{url}/second", json=CHAT))
            await asyncio.sleep(0)
            # The loop is kept busy until the answer has come, and for a moment more.
            until(lambda: int(agent.spent) == 2 * USDC)
            time.sleep(0.5)  # noqa: ASYNC251
            cancelled.cancel()
            with pytest.raises(asyncio.CancelledError):
                await cancelled
            assert (await agent.request("POST", f"{url}/second", json=CHAT)).json() == ANSWER

    asyncio.run(main())
    assert devnet.balance(account.address) == 998 * USDC
