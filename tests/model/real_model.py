"""A real model behind the node, bought with the OpenAI client. `make model` runs it."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import httpx
import httpx2
import pytest
from devnet import ROOT, Devnet, free_port, until
from nodes import new_agent, running_node
from openai import BadRequestError, OpenAI

from aioum.httpx2 import Transport

FOLDER = ROOT / ".build/model"
KEY = "the-operator's-own-key"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture
def llama(tmp_path: Path) -> Iterator[str]:
    port = free_port()
    options = ["--model", FOLDER / "smollm2.gguf", "--alias", "smollm2", "--ctx-size", "2048"]
    options += ["--host", "127.0.0.1", "--port", str(port), "--api-key", KEY, "--threads", "1"]

    def is_ready() -> bool:
        assert server.poll() is None, (tmp_path / "log").read_text()
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with (tmp_path / "log").open("w") as log:
        server = subprocess.Popen([FOLDER / "llama/bin/llama-server", *options], stderr=log)
    try:
        until(is_ready)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


def test_the_openai_client_buys_from_llama_cpp(devnet: Devnet, llama: str) -> None:
    service = ["--model", llama, "--header", f"Authorization: Bearer {KEY}", "--max-tokens", "24"]
    with (
        running_node(devnet, "--price", "0.001 USDC", *service) as node,
        new_agent(devnet) as agent,
    ):
        paying = httpx2.Client(transport=Transport(agent))
        client = OpenAI(base_url=f"{node.url}/v1", api_key="unused", http_client=paying)
        assert [model.id for model in client.models.list()] == ["smollm2"]
        ask = client.chat.completions.create

        events = ask(model="smollm2", messages=QUESTION, temperature=0, stream=True)
        pieces = [event.choices[0].delta.content or "" for event in events]
        print("".join(pieces))
        assert "Paris" in "".join(pieces)
        assert len(pieces) > 3

        endless = ask(model="smollm2", messages=QUESTION, extra_body={"ignore_eos": True})
        assert endless.usage.completion_tokens == 24
        with pytest.raises(BadRequestError):
            ask(model="smollm2", messages=[{"role": "user", "content": "word " * 5000}])
    assert devnet.balance(agent.address) == 1000 * 10**6 - 2000
