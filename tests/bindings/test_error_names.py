"""One set of error names, in every language and in the docs."""

import re

from devnet import ROOT

import aioum
from aioum import _native


def find(pattern, path):
    found = re.findall(pattern, (ROOT / path).read_text(), re.MULTILINE | re.DOTALL)
    assert found, f"{path} has no {pattern}"
    return found


def rows(heading):
    (section,) = find(rf"^{heading}\n(.*?)^#", "docs/agent.md")
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    return set(re.findall(r"`(\w+)`", " ".join(cells)))


OF_THE_AGENT = rows("## Errors")
NAMES = OF_THE_AGENT | rows("### Outside the agent")


def test_the_docs_list_the_errors_of_python_c_and_swift():
    classes = {name: getattr(aioum, name) for name in aioum.__all__ if name != "Error"}
    python = {n for n, c in classes.items() if isinstance(c, type) and issubclass(c, aioum.Error)}
    assert python == NAMES
    # Swift's enum is generated from the same source as this one.
    assert {name for name in vars(_native.AioumError) if name[0].isupper()} == NAMES
    (statuses,) = find(r"AIOUM_OK = 0,(.*?)\} aioum_status;", "include/aioum.h")
    c = re.findall(r"AIOUM_(\w+) = ", statuses)
    assert {name.title().replace("_", "") for name in c} == NAMES


def test_a_rust_error_keeps_its_name_in_the_bindings_and_the_command():
    source = "aioum-client/src/error/mod.rs"
    (variants,) = find(r"^pub enum Error \{(.*?)^\}", source)
    assert set(re.findall(r"^    ([A-Z]\w+)", variants, re.MULTILINE)) == OF_THE_AGENT
    same = {(name, name) for name in OF_THE_AGENT}
    assert set(find(r'Self::(\w+)[^\n]* => "(\w+)"', source)) == same
    assert set(find(r" Error::(\w+).*?Self::(\w+)", "aioum-ffi/src/agent/error.rs")) == same


def test_no_page_names_an_error_that_does_not_exist():
    known = NAMES | set(aioum.__all__)
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        named = re.findall(r"(?:\bError::|AioumError\.|\baioum\.)([A-Z]\w+)", page.read_text())
        if page.stem in ("agent", "routing"):
            named += re.findall(r"`((?:[A-Z][a-z]+){2,})`", page.read_text())
        assert set(named) <= known, page
