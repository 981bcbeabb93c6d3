"""Parallel calls, a failed tool, a restart and the end of the budget.

Run `tour.py NODE STATE_DIR first`, stop it at any point, and run `tour.py NODE STATE_DIR second`.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import aioum

node, state_dir, part = sys.argv[1:]
key = os.environ["AIOUM_PRIVATE_KEY"]
agent = aioum.Agent("devnet", "7.5 USDC", signer=key, deposit="7 USDC", state_dir=state_dir)


def echo(text: str) -> str:
    return agent.call(node, "echo", {"text": text}).text


if part == "first":
    print("paid:", echo("hello"))
    with ThreadPoolExecutor(4) as pool:
        print("parallel:", *pool.map(echo, "abcd"))
    try:
        agent.call(node, "echo", {})
    except aioum.ToolFailed:
        print("failed tool: spent", agent.spent)
    print("paid:", echo("suspend me"), flush=True)
    echo("kill me")
else:
    print("paid:", echo("again"))
    try:
        echo("one too many")
    except aioum.BudgetExceeded as error:
        print(f"refused: {error.price} with {agent.remaining} left")
    agent.close()
    print("closed: spent", agent.spent)
