"""Reruns with CTest, which limits the size of a regular expression."""

from pathlib import Path
from random import Random

from ..run import execute
from ..runners.ctest import declaration
from ..suite import Kind, Suite
from . import port


def check(random: Random, folder: Path) -> dict[str, list[str]]:
    ported = port.generate(random, [Kind.FAIL, Kind.SKIP])
    return port.check_reruns(ported, folder, run_suite, ["ctest"])


def check_long_list(_random: Random, folder: Path) -> dict[str, list[str]]:
    return port.check_reruns(port.with_long_list(), folder, run_suite, ["ctest"])


def run_suite(suite: Suite, folder: Path) -> Path:
    declarations = [declaration(test) for test in suite.tests]
    (folder / "CTestTestfile.cmake").write_text("".join(declarations))
    execute(["ctest", "--output-junit", "junit.xml"], folder)
    return folder / "junit.xml"
