"""The Python package in a process of its own: signals, forks, exit and import."""

import signal
import subprocess
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path

import pytest
from devnet import PATIENCE, USDC, Devnet, run
from eth_account.signers.local import LocalAccount
from proxy import Proxy

PRELUDE = """\
import os, sys
import aioum

def new_agent(budget="5 USDC", kind=aioum.Agent, **options):
    return kind("devnet", budget, **{"signer": os.environ["AIOUM_PRIVATE_KEY"], **options})

def echo(agent, text):
    return agent.call(sys.argv[1], "echo", {"text": text})
"""
Script = Callable[[str], list[str | Path]]


@pytest.fixture
def script(account: LocalAccount, node: Proxy, tmp_path: Path) -> Script:
    def command(body: str) -> list[str | Path]:
        (tmp_path / "script.py").write_text(PRELUDE + textwrap.dedent(body))
        return [sys.executable, tmp_path / "script.py", node.url, tmp_path / "state"]

    return command


def paid(devnet: Devnet, account: LocalAccount) -> float:
    return 1000 - devnet.balance(account.address) / USDC


def test_ctrl_c_stops_a_call_and_the_next_works(
    script: Script, node: Proxy, devnet: Devnet, account: LocalAccount
) -> None:
    trap = node.trap("stuck")
    command = script("""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with new_agent(timeout=3600) as agent:
            try:
                echo(agent, "stuck")
            except KeyboardInterrupt:
                print(echo(agent, "next").text)
    """)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            trap.wait()
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=PATIENCE)[0] == b"next\n"
        finally:
            process.kill()
    assert paid(devnet, account) == 1


def test_a_server_that_hangs_up_does_not_kill_a_host_that_heeds_sigpipe(script: Script) -> None:
    command = script("""
        import asyncio, contextlib, signal, socket, threading
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # as in C and Swift
        server = socket.create_server(("127.0.0.1", 0))
        url, body = f"http://127.0.0.1:{server.getsockname()[1]}/", bytes(16_000_000)

        def hang_up():
            while True:
                with contextlib.suppress(OSError), server.accept()[0] as connection:
                    connection.recv(65536)
                    connection.shutdown(socket.SHUT_WR)

        threading.Thread(target=hang_up, daemon=True).start()
        blocking, awaited = new_agent(), new_agent(kind=aioum.AsyncAgent)
        for _ in range(30):
            with contextlib.suppress(aioum.Unreachable):
                blocking.request("POST", url, content=body)
            with contextlib.suppress(aioum.Unreachable):
                asyncio.run(awaited.request("POST", url, content=body))
        print(signal.pthread_sigmask(signal.SIG_BLOCK, []))
    """)
    assert run(*command).stdout == "set()\n"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_processes_share_a_folders_budget(
    script: Script, devnet: Devnet, account: LocalAccount, method: str
) -> None:
    command = script(f"""
        import multiprocessing

        def work(text):
            with new_agent("4 USDC", deposit="1 USDC", state_dir=sys.argv[2]) as agent:
                return echo(agent, text)

        if __name__ == "__main__":
            with new_agent("4 USDC", deposit="1 USDC", state_dir=sys.argv[2]) as agent:
                echo(agent, "parent")
                with multiprocessing.get_context("{method}").Pool(2) as pool:
                    print(*pool.map(work, "ab"), echo(agent, "parent"))
                    try:
                        pool.apply(work, "c")
                    except aioum.BudgetExceeded as error:
                        print(error.spent)
    """)
    assert run(*command).stdout == "a b parent\n4 USDC\n"
    assert paid(devnet, account) == 4


def test_a_child_of_a_busy_parent_pays_for_itself_alone(
    script: Script, devnet: Devnet, account: LocalAccount
) -> None:
    command = script("""
        import threading
        agent, stop = new_agent(), threading.Event()
        echo(agent, "before")

        def keep_the_store_busy():
            while not stop.is_set():
                agent.spent

        threading.Thread(target=keep_the_store_busy).start()
        for _ in range(3):
            if (child := os.fork()) == 0:
                try:
                    echo(agent, "stolen")
                except aioum.Closed:
                    del agent
                    echo(new_agent(), "own")
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
        stop.set()
        echo(agent, "after")
        print(agent.spent, len(agent.close()))
    """)
    assert run(*command).stdout == "2 USDC 1\n"
    assert paid(devnet, account) == 5


@pytest.mark.parametrize(
    "body",
    [
        pytest.param("agent = new_agent(); echo(agent, 'a')", id="kept"),
        pytest.param("echo(new_agent(), 'a')", id="garbage"),
        pytest.param(
            "import asyncio; asyncio.run(echo(new_agent(kind=aioum.AsyncAgent), 'a'))", id="async"
        ),
    ],
)
def test_an_agent_that_nobody_closed_is_settled(
    script: Script, devnet: Devnet, account: LocalAccount, body: str
) -> None:
    assert (
        run(*script(f"aioum._lifetime.SECONDS_TO_CLOSE_AT_EXIT = {PATIENCE}\n{body}")).stderr == ""
    )
    assert paid(devnet, account) == 1


def test_a_later_exit_handler_can_still_await(
    script: Script, devnet: Devnet, account: LocalAccount
) -> None:
    command = script("""
        import asyncio
        agent = new_agent(kind=aioum.AsyncAgent, state_dir=sys.argv[2])
        asyncio.run(echo(agent, "a"))
        aioum._lifetime._shut_down()
        asyncio.run(agent.close())
    """)
    run(*command)
    assert paid(devnet, account) == 1


def test_exit_is_clean_while_a_wallet_waits_and_threads_call(script: Script) -> None:
    command = script("""
        import logging, threading, time
        logging.getLogger("aioum").setLevel(logging.DEBUG)
        logging.getLogger("aioum").addHandler(logging.NullHandler())
        asked, busy = threading.Event(), new_agent("900 USDC", state_dir=sys.argv[2])

        def never_answer(request):
            asked.set()
            while True:
                time.sleep(0.001)

        def call_for_ever():
            while True:
                echo(busy, "a")

        echo(busy, "a")
        wallet = aioum.CallbackSigner(busy.address, never_answer)
        waiting = new_agent(signer=wallet, state_dir=sys.argv[2] + "2")
        threading.Thread(target=echo, args=(waiting, "a"), daemon=True).start()
        asked.wait()
        threading.Thread(target=call_for_ever, daemon=True).start()
    """)
    assert run(*command).stderr == ""


def test_import_starts_no_thread_and_loads_nothing_slow() -> None:
    probe = "import aioum, os, sys; print(len(os.listdir('/proc/self/task')), *sys.modules)"
    if sys.platform != "linux":
        probe = "import aioum, sys; print(1, *sys.modules)"
    threads, *modules = run(sys.executable, "-c", probe).stdout.split()
    assert threads == "1"
    assert not {"asyncio", "httpx", "ssl", "eth_account"} & set(modules)
