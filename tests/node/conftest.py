from collections.abc import Iterator
from pathlib import Path

import pytest
from devnet import Devnet, running_devnet


@pytest.fixture(scope="module")
def devnet(aioum_bin: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Devnet]:
    """Each module's own, since other tests count on what the shared one lists."""
    with running_devnet(aioum_bin, tmp_path_factory.mktemp("home")) as running:
        yield running
