"""The command line with Foundry's own keystores, and at a terminal."""

import json
import os
import pty
import select
import termios
from pathlib import Path

import pytest
from devnet import PATIENCE, ROOT, Devnet, run, until
from eth_account.signers.local import LocalAccount

PASSWORD = "correct horse"

Wallet = tuple[LocalAccount, dict[str, str], Path]


@pytest.fixture(scope="module")
def wallet(devnet: Devnet, tmp_path_factory: pytest.TempPathFactory) -> Wallet:
    """An account, an environment with a home of its own, and the keystore that cast wrote there."""
    home, account = tmp_path_factory.mktemp("user"), devnet.new_account()
    env = devnet.env | {"HOME": str(home)}
    key = ["--private-key", account.key.hex(), "--unsafe-password", PASSWORD]
    run(ROOT / ".build/bin/cast", "wallet", "import", "alice", *key, env=env)
    return account, env, home / ".foundry/keystores/alice"


def test_a_keystore_opens_by_name_or_path_with_a_password_file_or_variable(
    devnet: Devnet, wallet: Wallet, tmp_path: Path
) -> None:
    account, env, keystore = wallet
    saved_on_windows = tmp_path / "password.txt"
    saved_on_windows.write_bytes(f"\ufeff{PASSWORD}\r\n".encode())
    for options, variables in [
        (["--account", "alice", "--password-file", saved_on_windows], {}),
        (["--keystore", keystore], {"AIOUM_PASSWORD": PASSWORD}),
    ]:
        shown = devnet.run("stake", "show", "--json", *options, env=env | variables)
        assert json.loads(shown.stdout)["account"] == account.address


@pytest.mark.parametrize(
    ("options", "variables", "words"),
    [
        (["--account", "alice"], {"AIOUM_PASSWORD": "wrong horse"}, "the password does not open"),
        (["--account", "alice"], {}, "give --password-file, or set AIOUM_PASSWORD"),
        (["--account", "alice", "--password-file", PASSWORD], {}, "cannot read the password file"),
        (["--account", "bob"], {}, "has no such account"),
        (["--keystore", "nowhere.json"], {}, "cannot read the keystore nowhere.json"),
    ],
)
def test_a_keystore_that_does_not_open_says_why(
    devnet: Devnet, wallet: Wallet, options: list[str], variables: dict[str, str], words: str
) -> None:
    failed = devnet.run("stake", "show", *options, env=wallet[1] | variables, input="", check=False)
    assert failed.returncode != 0
    assert words in failed.stderr
    assert "horse" not in failed.stderr


class Terminal:
    def __init__(self, *command: str | Path, env: dict[str, str]) -> None:
        self.pid, self.screen = pty.fork()
        if self.pid == 0:
            os.execve(command[0], command, env)
        self.seen = ""

    def wait_for(self, words: str) -> None:
        while words not in self.seen:
            assert select.select([self.screen], [], [], PATIENCE)[0], self.seen
            self.seen += os.read(self.screen, 4096).decode()

    def type(self, line: str) -> None:
        os.write(self.screen, f"{line}\n".encode())

    def exit_code(self) -> int:
        status = os.waitpid(self.pid, 0)[1]
        os.close(self.screen)
        return os.waitstatus_to_exitcode(status)


@pytest.mark.parametrize(
    ("answer", "ending", "code", "sent"), [("", "nothing was sent", 5, 0), (" Y", "Done", 0, 1)]
)
def test_a_terminal_is_asked_for_the_password_and_for_consent(
    devnet: Devnet, wallet: Wallet, answer: str, ending: str, code: int, sent: int
) -> None:
    account, env, _ = wallet

    def nonce() -> int:
        return int(devnet.rpc("eth_getTransactionCount", account.address, "latest"), 16)

    before = nonce()
    terminal = Terminal(devnet.program, "gov", "delegate", "--account", "alice", env=env)
    terminal.wait_for("Password of")
    until(lambda: not termios.tcgetattr(terminal.screen)[3] & termios.ECHO)
    terminal.type(PASSWORD)
    terminal.wait_for("Go ahead? [y/N]")
    terminal.type(answer)
    terminal.wait_for(ending)

    assert (terminal.exit_code(), nonce() - before) == (code, sent)
    assert account.address in terminal.seen
    assert PASSWORD not in terminal.seen
