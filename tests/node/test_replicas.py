"""Three replicas behind nginx. One is killed and one is frozen while agents call."""

import json
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest
from balancer import find_nginx, running_balancer
from devnet import PATIENCE, USDC, free_port, run, until
from eth_utils import keccak
from nodes import new_agent, running_node
from postgres import find_postgres, running_postgres

import aioum

PRICE = 10_000
AGENTS, CALLERS_EACH = 3, 3
SETTLED = keccak(text="SessionSettled(uint256,uint256,uint256,uint256,uint256,uint256)").hex()


class Upstream(ThreadingHTTPServer):
    """Echoes a call's name. It holds the calls of the replica that `trap` names."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Echo)
        self.runs, self.trapped, self.trap, self.release = [], [], None, threading.Event()

    def ran_on(self, replica):
        return sum(by == replica for by, _ in self.runs)

    def handle_error(self, *_):
        """A replica that was killed has hung up."""


class Echo(BaseHTTPRequestHandler):
    def do_POST(self):
        replica, name = int(self.headers["replica"]), self.path.encode()
        self.server.runs.append((replica, name))
        if replica == self.server.trap:
            self.server.trapped.append(name)
            self.server.release.wait(PATIENCE)
        self.send_response(200)
        self.send_header("content-length", str(len(name)))
        self.end_headers()
        self.wfile.write(name)

    def log_message(self, *_):
        pass


def test_no_call_is_billed_twice_or_served_free_and_each_session_settles_once(devnet, tmp_path):
    nginx, postgres = find_nginx(), find_postgres()
    if not (nginx and postgres):
        pytest.skip("replicas need nginx and PostgreSQL; on Debian, nginx-light and postgresql")
    with ExitStack() as stack:
        database = stack.enter_context(running_postgres(postgres))
        env = devnet.env | {"AIOUM_NODE_STORE": database}
        upstream = stack.enter_context(Upstream())
        threading.Thread(target=upstream.serve_forever, daemon=True).start()
        stack.callback(upstream.shutdown)
        front, *ports = (free_port() for _ in range(4))
        url = f"http://127.0.0.1:{front}"
        stack.enter_context(running_balancer(nginx, tmp_path, front, ports))

        def start(replica):
            options = ["--api", f"http://127.0.0.1:{upstream.server_port}", "--price", "0.01 USDC"]
            options += ["--header", f"replica: {replica}", "--public-url", url]
            options += ["--state-dir", tmp_path / str(replica), "--replica-timeout", "5s"]
            return stack.enter_context(running_node(devnet, *options, port=ports[replica], env=env))

        nodes = [start(replica) for replica in range(3)]
        agents = [new_agent(devnet, "900 USDC") for _ in range(AGENTS)]
        names, received, done = count(), {agent.address: [] for agent in agents}, threading.Event()

        def call_until_done(agent):
            while not done.is_set():
                name = f"/{next(names)}"
                with suppress(aioum.NotServed):
                    response = agent.request("POST", url + name, timeout=PATIENCE)
                    assert response.content == name.encode()
                    received[agent.address].append(response.content)

        def wait_for(condition):
            until(lambda: condition() or [caller.result() for caller in callers if caller.done()])

        def serve_some(replica):
            before = upstream.ran_on(replica)
            wait_for(lambda: upstream.ran_on(replica) >= before + 30)

        def replicas_alive():
            holders = "SELECT count(DISTINCT pid) FROM pg_locks WHERE locktype = 'advisory'"
            return int(run(postgres / "psql", "-XAtc", holders, database).stdout)

        def in_a_call(replica, fault):
            upstream.release.clear()
            before, upstream.trap = len(upstream.trapped), replica
            wait_for(lambda: len(upstream.trapped) > before)
            nodes[replica].process.send_signal(fault)
            upstream.trap = None
            upstream.release.set()
            return upstream.trapped[before]

        threads = stack.enter_context(ThreadPoolExecutor(AGENTS * CALLERS_EACH))
        stack.callback(done.set)
        stack.callback(nodes[1].process.send_signal, signal.SIGCONT)
        callers = [threads.submit(call_until_done, agent) for agent in agents * CALLERS_EACH]
        for replica in range(3):
            serve_some(replica)
        killed_in = in_a_call(0, signal.SIGKILL)
        serve_some(2)
        frozen_in = in_a_call(1, signal.SIGSTOP)
        wait_for(lambda: replicas_alive() == 1)
        nodes[1].process.send_signal(signal.SIGCONT)
        nodes[0] = start(0)
        for replica in range(3):
            serve_some(replica)
        done.set()
        for caller in callers:
            caller.result()
        for agent in agents:
            agent.close()
        (earned,) = json.loads(devnet.run("node", "earnings", "--json", env=env).stdout)["earnings"]

    delivered = Counter(name for names in received.values() for name in names)
    ran = Counter(name for _, name in upstream.runs)
    assert set(ran.values()) == {1}
    assert delivered <= ran
    assert not {killed_in, frozen_in} & set(delivered)
    assert (earned["calls"], earned["openSessions"]) == (delivered.total(), 0)
    for address, results in received.items():
        assert devnet.balance(address) == 1000 * USDC - PRICE * len(results)
        for session in devnet.sessions_of(address):
            query = {"fromBlock": "0x0", "topics": [f"0x{SETTLED}", f"0x{session:064x}"]}
            assert len(devnet.rpc("eth_getLogs", query)) == 1
