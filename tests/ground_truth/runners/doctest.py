"""doctest, the C++ framework."""

from pathlib import Path
from random import Random

from .. import omissions
from ..run import Output, Run, execute, some_of
from ..suite import Kind, generate
from .native import PlannedTest, built, write_plan

KINDS = [
    Kind.FAIL,
    Kind.EXCEPTION,
    Kind.DISABLED,
    Kind.EXPECTED_FAILURE,
    Kind.UNEXPECTED_PASS,
    Kind.SUBTESTS_PASS,
    Kind.SUBTEST_FAILS,
    Kind.FAILS_AFTER_SUBTESTS,
    Kind.CRASH,
    Kind.TIMEOUT,
]


def run(random: Random, folder: Path) -> Run:
    suite = generate(random, KINDS)
    suite.write_noise(folder)
    planned = []
    for group in suite.groups:
        planned += [PlannedTest(test, f"ops{group.number}", test.free_name) for test in group.tests]
    write_plan(folder, planned)

    options = some_of(random, 0.2, "--order-by=rand --rand-seed=7", "-s", "-d", "--abort-after=1")
    log = execute([built("doctest", []), "--reporters=junit", "--out=junit.xml", *options], folder)

    outputs = [
        Output(log, is_supported=False),
        Output(folder / "junit.xml", [omissions.ABORT_STOP, omissions.DOCTEST_DECORATORS]),
    ]
    fails_fast = "--abort-after=1" in options
    return Run(suite, folder, outputs, died=suite.has(Kind.CRASH), fails_fast=fails_fast)
