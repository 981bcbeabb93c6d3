"""Streams from a model that a node sells, with the OpenAI client. Usage: stream.py NODE_URL/v1"""

import sys

import httpx2
from openai import OpenAI

import aioum
from aioum.httpx2 import Transport

with aioum.Agent("devnet", "5 USDC") as agent:
    paying = httpx2.Client(transport=Transport(agent))
    client = OpenAI(base_url=sys.argv[1], api_key="unused", http_client=paying)
    events = client.chat.completions.create(
        model="any", messages=[{"role": "user", "content": "pay per call"}], stream=True
    )
    for event in events:
        print(event.choices[0].delta.content or "", end="", flush=True)
