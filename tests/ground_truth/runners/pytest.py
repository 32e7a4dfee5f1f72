"""pytest, with xdist, reruns, timeouts and its report plugins."""

from pathlib import Path
from random import Random
from textwrap import indent

from .. import omissions
from ..run import (
    PYTHON_VARIABLES,
    Output,
    Run,
    as_ci_keeps_it,
    execute,
    one_of,
    some_of,
    started_tags,
)
from ..suite import Group, Kind, Test, generate

# pytest blames a group's teardown on its last test, which makes that a TEARDOWN_ERROR.
OTHER_KINDS = (Kind.PASS, Kind.PRINTED_SKIP, Kind.GROUP_TEARDOWN_ERROR)
KINDS = [kind for kind in Kind if kind not in OTHER_KINDS]

MARKS = {
    Kind.DISABLED: "skip(reason='needs two devices')",
    Kind.EXPECTED_FAILURE: "xfail(reason='known')",
    Kind.UNEXPECTED_PASS: "xfail(strict=True)",
    Kind.TOLERATED_PASS: "xfail(strict=False)",
    Kind.TIMEOUT: "timeout(0.2, func_only=True)",
    Kind.SETUP_ERROR: "usefixtures('broken_setup')",
    Kind.TEARDOWN_ERROR: "usefixtures('broken_teardown')",
}
MODULE_STATEMENTS = {
    Kind.GROUP_SETUP_ERROR: "import a_module_that_is_absent",
    Kind.GROUP_SKIP: "pytest.importorskip('a_module_that_is_absent')",
}
SUBTEST_KINDS = (
    Kind.SUBTESTS_PASS,
    Kind.SUBTEST_FAILS,
    Kind.SUBTESTS_SKIP,
    Kind.FAILS_AFTER_SUBTESTS,
)

CONFTEST = """\
import pytest
from act import start

@pytest.fixture
def broken_setup(request):
    start(request.function.__name__.removeprefix("test_"))
    raise RuntimeError("no device")

@pytest.fixture
def broken_teardown():
    yield
    raise RuntimeError("memory leaked")
"""


def run(random: Random, folder: Path) -> Run:
    suite = generate(random, KINDS)
    suite.write_noise(folder)
    (folder / "pytest.ini").write_text("[pytest]\n")
    (folder / "conftest.py").write_text(CONFTEST)
    for group in suite.groups:
        path = folder / random.choice(["", "tests", "tests/GPU", "tests/my ops"])
        path.mkdir(parents=True, exist_ok=True)
        (path / f"test_m{group.number}.py").write_text(module_source(group, random))

    options = choose_options(random)
    reports = ["--junitxml=junit.xml", "--report-log=report.jsonl", "--json-report"]
    command = ["pytest", *options, *reports, "--json-report-file=report.json"]
    log = execute(command, folder, PYTHON_VARIABLES)

    is_verbose = "-v" in options or "-vv" in options
    unless_verbose = [] if is_verbose else [omissions.PYTEST_SKIPPED_SUBTESTS]
    unless_named = [] if is_verbose or "-rA" in options else [omissions.PYTEST_QUIET]
    has_subtests = any(test.kind in SUBTEST_KINDS for test in suite.tests)
    with_subtests = [omissions.PYTEST_FAILED_SUBTESTS] if has_subtests else []
    outputs = [
        Output(as_ci_keeps_it(log, random), unless_verbose + unless_named),
        Output(folder / "junit.xml", [omissions.PYTEST_STOP]),
        Output(folder / "report.jsonl", [omissions.PYTEST_STOP]),
        Output(folder / "report.json", unless_verbose + with_subtests),
    ]
    started = started_tags(folder)
    crashed = any(test.kind is Kind.CRASH and test.tag in started for test in suite.tests)
    return Run(
        suite,
        folder,
        outputs,
        retries="--reruns=1" in options,
        died=crashed and "-n" not in options,
        fails_fast="-x" in options,
    )


def choose_options(random: Random) -> list[str]:
    return [
        "--continue-on-collection-errors",
        *one_of(random, "-v", "-v", "-v", "-vv", "-v -rA", "-rA", "-q -rA", "-v -ra", "", "-q"),
        *one_of(random, "", "", "", "--tb=short", "--tb=line", "--tb=no", "--tb=native"),
        *some_of(random, 0.25, "-n 2", "--reruns=1", "-s"),
        *some_of(random, 0.15, "--color=yes", "--durations=3", "-o junit_family=xunit1"),
        *some_of(random, 0.1, "-x", "-l", "-o log_cli=true", "-o junit_logging=all"),
        *some_of(random, 0.1, "-o console_output_style=count", "--no-header"),
    ]


def module_source(group: Group, random: Random) -> str:
    lines = ["import unittest", "import pytest", "from act import act"]
    if group.kind:
        lines.append(MODULE_STATEMENTS[group.kind])

    style = random.choice(["functions", "class", "unittest"])
    if style == "functions":
        lines += [function_source(test, []) for test in group.tests]
    elif style == "class":
        lines.append("class TestOps:")
        lines += [indent(function_source(test, ["self"]), "    ") for test in group.tests]
    else:
        lines.append("class OpsTest(unittest.TestCase):")
        lines += [indent(test_case_method_source(test), "    ") for test in group.tests]
    return "\n".join(lines) + "\n"


def mark_lines(test: Test) -> list[str]:
    return [f"@pytest.mark.{MARKS[test.kind]}"] if test.kind in MARKS else []


def function_source(test: Test, parameters: list[str]) -> str:
    lines = mark_lines(test)
    arguments = [repr(test.tag), repr(test.kind.name)]
    if test.awkward:
        lines.append(f"@pytest.mark.parametrize('text', [{test.awkward!r}])")
        parameters = [*parameters, "text"]
    if test.kind in SUBTEST_KINDS:
        parameters = [*parameters, "subtests"]
        arguments.append("subtests.test")

    lines.append(f"def test_{test.tag}({', '.join(parameters)}):")
    lines.append(f"    act({', '.join(arguments)}, skip=pytest.skip)")
    return "\n".join(lines)


def test_case_method_source(test: Test) -> str:
    lines = mark_lines(test)
    lines.append(f"def test_{test.tag}(self):")
    lines.append(f"    act({test.tag!r}, {test.kind.name!r}, self.subTest, skip=self.skipTest)")
    return "\n".join(lines)
