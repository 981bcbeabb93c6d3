"""One client of the soak. It can be killed at any moment, and goes on from its diary."""

import json
import os
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import aioum

THREADS = 4
UNBILLED = (aioum.NotServed, aioum.Refused)
WORTH_A_RETRY = (aioum.OutcomeUnknown, aioum.Unreachable, aioum.ChainFailed, aioum.DepositFailed)


def read_diary(folder):
    path = Path(folder, "diary")
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [tuple(json.loads(line)) for line in lines if line.endswith("\n")]


def persistently(operation):
    while True:
        try:
            return operation()
        except WORTH_A_RETRY as error:
            print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
            time.sleep(0.2)


def main(folder, node_url, calls, **options):
    entries = read_diary(folder)
    done = {n for n, outcome in entries if outcome != "unbilled"}
    attempts = Counter(n for n, outcome in entries if outcome == "unbilled")
    diary = os.open(Path(folder, "diary"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def attempt(agent, n):
        # Every tenth call has arguments that the tool rejects.
        arguments = {"text": f"call {n}"} if n % 10 else {"text": n}
        key = f"{n}/{attempts[n]}"
        try:
            result = persistently(
                lambda: agent.call(node_url, "echo", arguments, idempotency_key=key)
            )
        except aioum.ToolFailed:
            return "failed"
        except UNBILLED:
            attempts[n] += 1
            return "unbilled"
        assert result.text == arguments["text"]
        return "succeeded"

    def finish(agent, n):
        outcome = "unbilled"
        while outcome == "unbilled":
            time.sleep(random.uniform(0, 0.1))
            outcome = attempt(agent, n)
            os.write(diary, f"{json.dumps([n, outcome])}\n".encode())

    key, state = os.environ["PAYER_KEY"], Path(folder, "state")
    agent = persistently(lambda: aioum.Agent("devnet", signer=key, state_dir=state, **options))
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda n: finish(agent, n), sorted(set(range(calls)) - done)))
    persistently(agent.close)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
