"""Reruns with googletest, whose disabled tests have other names than onpar shows."""

from pathlib import Path
from random import Random

from ..run import execute
from ..runners.googletest import program
from ..runners.native import PlannedTest, write_plan
from ..suite import Kind, Suite
from . import port

# Each way to disable a test. Without DISABLED_, it is the name of the enabled test.
DISABLED_NAMES = (
    "Ops{group}.DISABLED_{tag}",
    "DISABLED_Ops{group}.{tag}",
    "DISABLED_Ops{group}.DISABLED_{tag}",
    "DISABLED_Ops{group}/0.{tag}",
    "Sizes/Ops{group}.DISABLED_{tag}/0",
    "Sizes/DISABLED_Ops{group}.{tag}/0",
    "DISABLED_Sizes/Ops{group}.{tag}/0",
)


def check(random: Random, folder: Path) -> dict[str, list[str]]:
    ported = port.generate(random, [Kind.FAIL, Kind.SKIP, Kind.DISABLED])
    spellings = [random.choice(DISABLED_NAMES) for _ in ported.baseline.groups]

    def run_suite(suite: Suite, side: Path) -> Path:
        planned = []
        for group, spelling in zip(suite.groups, spellings, strict=True):
            for test in group.tests:
                name = spelling.format(group=group.number, tag=test.tag)
                if test.kind is not Kind.DISABLED:
                    name = name.replace("DISABLED_", "")
                planned.append(PlannedTest(test, *name.split(".")))
        return run_plan(planned, side)

    return port.check_reruns(ported, folder, run_suite, ["gtest", "gtest-flags"])


def check_long_list(_random: Random, folder: Path) -> dict[str, list[str]]:
    def run_suite(suite: Suite, side: Path) -> Path:
        planned = []
        for test in suite.tests:
            planned.append(PlannedTest(test, "Ops", test.tag + test.awkward.replace(".", "_")))
        return run_plan(planned, side)

    return port.check_reruns(port.with_long_list(), folder, run_suite, ["gtest-flags"])


def run_plan(planned: list[PlannedTest], folder: Path) -> Path:
    write_plan(folder, planned)
    # The manual's commands call the program by this name.
    (folder / "tests").symlink_to(program())
    execute(["./tests", "--gtest_output=xml:test.xml"], folder)
    return folder / "test.xml"
