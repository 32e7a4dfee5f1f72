"""CTest, with a shell script for each test."""

from pathlib import Path
from random import Random

from .. import omissions
from ..run import PROGRAMS, Output, Run, as_ci_keeps_it, execute, one_of, some_of
from ..suite import Kind, Suite, Test, generate
from . import googletest
from .native import write_plan

KINDS = [
    Kind.FAIL,
    Kind.SKIP,
    Kind.PRINTED_SKIP,
    Kind.DISABLED,
    Kind.FLAKY,
    Kind.CRASH,
    Kind.TIMEOUT,
    Kind.GROUP_SETUP_ERROR,
]

PROPERTIES = {
    Kind.SKIP: "SKIP_RETURN_CODE 77",
    Kind.DISABLED: "DISABLED TRUE",
    Kind.TIMEOUT: "TIMEOUT 0.3",
    Kind.GROUP_SETUP_ERROR: "REQUIRED_FILES an-absent-file",
}
# CTest's XML files keep this much of a passing test's output.
KEPT_BYTES = 1024


def run(random: Random, folder: Path) -> Run:
    suite = generate(random, KINDS)
    suite.write_noise(folder)
    declarations = [declaration(test) for test in suite.tests]
    (folder / "CTestTestfile.cmake").write_text("".join(declarations))
    (folder / "DartConfiguration.tcl").write_text(f"BuildDirectory: {folder}\nSite: here\n")

    options = [
        *one_of(random, "", "-V", "-V", "--output-on-failure"),
        *one_of(random, "", "", "", "--repeat until-pass:2", "--repeat until-fail:2"),
        *some_of(random, 0.3, "-j 3", "--no-compress-output"),
        *some_of(random, 0.15, "--stop-on-failure"),
    ]
    log = execute(["ctest", "-T", "Test", "--output-junit", "junit.xml", *options], folder)

    printed_skips = [test for test in suite.tests if test.kind is Kind.PRINTED_SKIP]
    is_cut = any(len(test.noise) > KEPT_BYTES for test in printed_skips)
    cut = [omissions.CTEST_CUT_OUTPUT] if is_cut else []
    unprinted = [] if "-V" in options else [omissions.CTEST_PASSING_OUTPUT]
    outputs = [
        Output(as_ci_keeps_it(log, random), unprinted),
        Output(folder / "junit.xml", [*cut, omissions.CTEST_STOP]),
        Output(next(folder.glob("Testing/*/Test.xml")), [*cut, omissions.CTEST_STOP]),
    ]
    return Run(
        suite,
        folder,
        outputs,
        retries="until-pass:2" in options,
        fails_fast="--stop-on-failure" in options,
    )


def run_googletest_programs(random: Random, folder: Path) -> Run:
    """Runs a googletest program for each group. The log of `-V` shows their cases."""
    suite = generate(random, googletest.KINDS)
    suite.write_noise(folder)
    lines = []
    for group in suite.groups:
        name = f"program{group.number}"
        (folder / name).mkdir()
        write_plan(folder / name, googletest.plan(Suite([group]), random))
        lines.append(f"add_test({name} [=[{googletest.program()}]=])")
        lines.append(f"set_tests_properties({name} PROPERTIES WORKING_DIRECTORY {name})")
    (folder / "CTestTestfile.cmake").write_text("\n".join(lines) + "\n")

    options = some_of(random, 0.3, "-j 3", "--output-on-failure")
    log = execute(["ctest", "-V", *options], folder)
    return Run(suite, folder, [Output(as_ci_keeps_it(log, random))], died=suite.has(Kind.CRASH))


def declaration(test: Test) -> str:
    """Returns the lines of CTestTestfile.cmake that declare a test."""
    name = test.free_name
    script = PROGRAMS / "act.sh"
    lines = f"add_test([=[{name}]=] sh [=[{script}]=] {test.tag} {test.kind.name})\n"
    if test.kind in PROPERTIES:
        lines += f"set_tests_properties([=[{name}]=] PROPERTIES {PROPERTIES[test.kind]})\n"
    return lines
