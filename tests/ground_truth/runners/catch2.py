"""Catch2, in whichever of versions 2 and 3 the system has."""

from functools import cache
from pathlib import Path
from random import Random

from .. import omissions
from ..run import Output, Run, execute, some_of
from ..suite import Kind, generate
from .native import PlannedTest, built, has_header, write_plan

KINDS = [
    Kind.FAIL,
    Kind.EXCEPTION,
    Kind.DISABLED,
    Kind.EXPECTED_FAILURE,
    Kind.UNEXPECTED_PASS,
    Kind.TOLERATED_PASS,
    Kind.SUBTESTS_PASS,
    Kind.SUBTEST_FAILS,
    Kind.FAILS_AFTER_SUBTESTS,
    Kind.CRASH,
]
KINDS_OF_VERSION_3 = [*KINDS, Kind.SKIP, Kind.SUBTESTS_SKIP]


@cache
def is_version_3() -> bool:
    return has_header("catch2/catch_all.hpp")


def run(random: Random, folder: Path) -> Run:
    suite = generate(random, KINDS_OF_VERSION_3 if is_version_3() else KINDS)
    suite.write_noise(folder)
    planned = []
    for group in suite.groups:
        fixture = random.choice(["", f"Fixture{group.number}"])
        planned += [PlannedTest(test, fixture, test.free_name) for test in group.tests]
    write_plan(folder, planned)

    program = built("catch2", ["-lCatch2"] if is_version_3() else [])
    options = some_of(random, 0.2, "--order rand --rng-seed 7", "-s", "-d yes", "--abort")
    log = execute([program, "--reporter", "junit", "--out", "junit.xml", *options], folder)

    report = Output(folder / "junit.xml", [omissions.ABORT_STOP, omissions.CATCH2_UNEXPECTED_PASS])
    outputs = [Output(log, is_supported=False), report]
    return Run(suite, folder, outputs, died=suite.has(Kind.CRASH), fails_fast="--abort" in options)
