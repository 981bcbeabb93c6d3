"""The system's PostgreSQL, on a free port with an empty database."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from devnet import free_port, run

# PostgreSQL refuses to run as root.
_USER = "nobody" if os.getuid() == 0 else None


def find_postgres() -> Path | None:
    """The folder of its programs, which Debian keeps off the PATH."""
    folders = [*os.get_exec_path(), *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    found = shutil.which("pg_ctl", path=os.pathsep.join(folders))
    return Path(found).resolve().parent if found else None


@contextmanager
def running_postgres(programs: Path) -> Iterator[str]:
    """Gives its URL."""
    with tempfile.TemporaryDirectory() as folder:
        password, port = secrets.token_hex(), free_port()
        Path(folder, "password").write_text(password)
        if _USER:
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, _USER)

        def control(program: str, *arguments: str) -> None:
            run(programs / program, "--pgdata=data", *arguments, cwd=folder, user=_USER)

        login = ["--username=aioum", "--pwfile=password", "--auth=scram-sha-256"]
        control("initdb", *login, "--encoding=UTF8", "--no-locale", "--no-sync")
        control("pg_ctl", "start", "--log=log", "-o", f"-h 127.0.0.1 -p {port} -k ''")
        try:
            yield f"postgres://aioum:{password}@127.0.0.1:{port}/postgres"
        finally:
            control("pg_ctl", "stop", "--mode=immediate")
