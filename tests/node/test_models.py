"""The OpenAI client against servers that read limits and report failures in different ways."""

import json
from collections.abc import Iterator
from typing import Any

import httpx2
import openai
import pytest
from apps import selling, send, serving, x402_payment
from devnet import Devnet
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from nodes import Node, new_agent

import aioum
from aioum.httpx2 import Transport

CAP = 4096
OLD, NEW = "max_tokens", "max_completion_tokens"
SERVERS = ["ollama", "openai", "reasoning", "mistral", "vllm", "openrouter"]
app = FastAPI()
bodies: list[bytes] = []


def refusal(server: str, request: dict[str, Any]) -> str | None:
    if server == "reasoning" and OLD in request:
        return f"Unsupported parameter: '{OLD}' is not supported. Use '{NEW}' instead."
    if server == "openai" and OLD in request and NEW in request:
        return f"Setting '{OLD}' and '{NEW}' at the same time is not supported."
    if server == "mistral" and NEW in request:
        return f"Extra inputs are not permitted: {NEW}"
    if server == "vllm" and (tokens := request.get(NEW) or request.get(OLD, 0)) > 2000:
        return f"'{OLD}' or '{NEW}' is too large: {tokens}. The maximum context length is 2048."
    return None


@app.post("/{server}/chat/completions")
async def chat(server: str, http: Request) -> Response:
    """Makes as many tokens as it may, or fails in the way that the prompt names."""
    bodies.append(await http.body())
    request = await http.json()
    if words := refusal(server, request):
        return JSONResponse({"error": {"message": words}}, 400)
    tokens = (server != "ollama" and request.get(NEW)) or request.get(OLD, 10**6)
    prompt = request["messages"][0]["content"]
    choice = {"finish_reason": "error" if prompt == "choice" else "length"}
    last = {"choices": [choice | {"message": {"content": str(tokens)}, "delta": {}}]}
    if prompt == "error":
        last = {"error": {"code": 502, "message": "the provider is down"}}
    if not request.get("stream"):
        return StreamingResponse(iter([" \n", json.dumps(last)]), media_type="application/json")
    events = [json.dumps({"choices": [{"delta": {"content": "a"}}]}), json.dumps(last), "[DONE]"]
    lines = [": OPENROUTER PROCESSING\n\n", *(f"data: {event}\n\n" for event in events)]
    return StreamingResponse(iter(lines), media_type="text/event-stream")


@pytest.fixture(scope="module")
def node(devnet: Devnet) -> Iterator[Node]:
    with serving(app) as url:
        services = [
            {"model": f"{url}/{name}", "path": f"/{name}", "model_name": name, "price": "1 USDC"}
            for name in SERVERS
        ]
        with selling(devnet, *services) as node:
            yield node


def ask(agent: aioum.Agent, node: Node, server: str, prompt: Any = "hi", **options: Any) -> Any:
    paying = httpx2.Client(transport=Transport(agent))
    client = openai.OpenAI(base_url=f"{node.url}/{server}", api_key="unused", http_client=paying)
    messages: Any = [{"role": "user", "content": prompt}]
    return client.chat.completions.create(model=server, messages=messages, **options)


@pytest.mark.parametrize("server", SERVERS[:-1])
def test_each_server_takes_the_request_and_keeps_the_cap(
    devnet: Devnet, node: Node, server: str
) -> None:
    with new_agent(devnet) as agent:
        answers = [ask(agent, node, server, **limit) for limit in ({}, {OLD: 7}, {NEW: 9})]
        made = [int(answer.choices[0].message.content) for answer in answers]
        assert made == [1024 if server == "vllm" else CAP, 7, 9]
        assert str(agent.spent) == "3 USDC"


def test_a_request_arrives_as_it_was_sent_or_is_refused(devnet: Devnet, node: Node) -> None:
    schema = {"properties": {"reasoning": {}, "evidence": {}, "answer": {}}}
    shape = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": schema}}
    with new_agent(devnet) as agent:
        ask(agent, node, "openrouter", response_format=shape)
        assert json.dumps(json.loads(bodies[-1])["response_format"]) == json.dumps(shape)
        for extra, words in [
            ({OLD: 8192}, f"at most {CAP} tokens"),
            ({"plugins": [{"id": "web"}]}, "plugins"),
            ({"provider": {"sort": "throughput"}}, "provider"),
            ({"tools": [{"type": "openrouter:web_search"}]}, "tool"),
        ]:
            with pytest.raises(openai.BadRequestError, match=words):
                ask(agent, node, "openrouter", extra_body=extra)
        assert str(agent.spent) == "1 USDC"


def test_audio_has_to_be_in_the_request(devnet: Devnet, node: Node) -> None:
    def listen(**audio):
        return ask(agent, node, "openai", [{"type": "input_audio", "input_audio": audio}])

    with new_agent(devnet) as agent:
        for audio in [{"data": node.url}, {"url": node.url}, {"data": "file://a.wav"}]:
            with pytest.raises(openai.BadRequestError, match="not billed"):
                listen(**audio)
        listen(data="UklGRg==", format="wav")
        assert str(agent.spent) == "1 USDC"


def test_a_failure_inside_a_200_is_free_on_a_session(devnet: Devnet, node: Node) -> None:
    with new_agent(devnet) as agent:
        before = devnet.balance(agent.address)
        for prompt in ("error", "choice"):
            with pytest.raises(openai.InternalServerError, match="not billed"):
                ask(agent, node, "openrouter", prompt)
            with pytest.raises((openai.APIError, aioum.Error, httpx2.TransportError)):
                list(ask(agent, node, "openrouter", prompt, stream=True))
    assert devnet.balance(agent.address) == before


def test_a_failure_inside_a_200_is_free_by_x402(devnet: Devnet, node: Node) -> None:
    payer, path = devnet.new_account(), "/openrouter/chat/completions"
    before = devnet.balance(payer.address)
    for prompt, status in [("error", 502), ("choice", 502), ("hi", 200)]:
        for stream in (False, True):
            body = json.dumps({"messages": [{"content": prompt}], "stream": stream}).encode()
            payment = x402_payment(devnet, payer, node, path)
            assert send(node, path, payment, body)[0].status == status
    assert before - devnet.balance(payer.address) == 2 * 10**6
