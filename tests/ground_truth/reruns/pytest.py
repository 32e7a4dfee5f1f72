"""Reruns with pytest, whose reports do not say where a path ends and a class begins."""

from dataclasses import dataclass
from pathlib import Path
from random import Random
from textwrap import indent

from ..run import PYTHON_VARIABLES, execute
from ..runners.pytest import function_source
from ..suite import Group, Kind, Suite
from . import port

FOLDERS = ("", "tests", "tests/GPU", "Tests/GPU", "tests/my ops", "test_suite/unit", "v1.2")
FILES = ("test_m{}.py", "test_M{}.py", "m{}_test.py")
# After a folder such as `test_suite`, these would look like classes of `test_suite.py`.
CAPITALISED_FILES = ("Test_M{}.py", "M{}_test.py")
CLASSES = ((), ("TestOps",), ("TestOps", "TestInner"), ("check_ops",), ("test_ops",))

SETTINGS = """\
[pytest]
python_files = test_*.py Test_*.py *_test.py
python_classes = Test check_ test_
"""
# The option that writes each kind of report, by the report's name.
REPORTS = {
    "junit.xml": "--junitxml=junit.xml",
    "report.jsonl": "--report-log=report.jsonl",
    "console.log": "-v",
}


@dataclass(frozen=True)
class Module:
    path: Path
    classes: tuple[str, ...]


def check(random: Random, folder: Path) -> dict[str, list[str]]:
    ported = port.generate(random, [Kind.FAIL, Kind.SKIP])
    modules = [choose_module(random, group) for group in ported.baseline.groups]
    report = random.choice(list(REPORTS))

    def run_suite(suite: Suite, side: Path) -> Path:
        (side / "pytest.ini").write_text(SETTINGS)
        for group, module in zip(suite.groups, modules, strict=True):
            path = side / module.path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(module_source(group, module.classes))
        execute(["pytest", REPORTS[report]], side, PYTHON_VARIABLES)
        return side / report

    return port.check_reruns(ported, folder, run_suite, ["pytest"], PYTHON_VARIABLES)


def choose_module(random: Random, group: Group) -> Module:
    folder = random.choice(FOLDERS)
    files = FILES if folder.startswith("test_") else FILES + CAPITALISED_FILES
    return Module(Path(folder, random.choice(files).format(group.number)), random.choice(CLASSES))


def module_source(group: Group, classes: tuple[str, ...]) -> str:
    passing, *others = group.tests
    source = "\n".join(function_source(test, ["self"] if classes else []) for test in others)
    for name in reversed(classes):
        source = f"class {name}:\n{indent(source, '    ')}"
    return f"import pytest\nfrom act import act\n{function_source(passing, [])}\n{source}\n"
