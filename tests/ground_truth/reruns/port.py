"""A baseline on which every test passes, a port of it with gaps, and the rerun of those gaps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from .. import manual, onpar
from ..run import execute, started_tags
from ..suite import AWKWARD_TEXTS, Group, Kind, Suite, Test

# With this many names of this length, a list passes the 128 KiB that Linux allows an argument.
LONG_LIST_TESTS = 700
LONG_NAME_TEXT = "float16_row_major." * 11

# Writes a suite into a folder, runs it, and returns a file with its results.
RunSuite = Callable[[Suite, Path], Path]


@dataclass(frozen=True)
class Port:
    baseline: Suite
    target: Suite

    @property
    def runnable_gaps(self) -> list[str]:
        return [test.tag for test in self.target.tests if test.kind is not Kind.PASS]

    @property
    def absent(self) -> list[str]:
        in_target = {test.tag for test in self.target.tests}
        return [test.tag for test in self.baseline.tests if test.tag not in in_target]


def generate(random: Random, gap_kinds: list[Kind]) -> Port:
    """Returns a port in which each group has a pass, a gap of each kind, and an absent test."""
    baseline = []
    target = []
    for number in range(4):
        tests = []
        for position, kind in enumerate([Kind.PASS, *gap_kinds, Kind.PASS]):
            awkward = random.choice(AWKWARD_TEXTS) if random.random() < 0.5 else ""
            tests.append(Test(f"q{number}{position}z", kind, b"", awkward))
        baseline.append(all_passing(Group(number, tests)))
        target.append(Group(number, tests[:-1]))
    return Port(Suite(baseline), Suite(target))


def with_long_list() -> Port:
    tests = [Test("q0z", Kind.PASS, b"", "")]
    for number in range(1, LONG_LIST_TESTS + 1):
        tests.append(Test(f"q{number}z", Kind.FAIL, b"", LONG_NAME_TEXT))
    group = Group(0, tests)
    return Port(Suite([all_passing(group)]), Suite([group]))


def all_passing(group: Group) -> Group:
    return Group(group.number, [replace(test, kind=Kind.PASS) for test in group.tests])


def check_reruns(
    port: Port,
    folder: Path,
    run_suite: RunSuite,
    list_formats: list[str],
    variables: dict[str, str] | None = None,
) -> dict[str, list[str]]:
    """Runs both sides, and then the manual's command on the gaps and on an empty list."""
    baseline = run_in(folder / "baseline", port.baseline, run_suite)
    target = run_in(folder / "target", port.target, run_suite)

    faults = {}
    for list_format in list_formats:
        empty = rerun(baseline, baseline, list_format, folder / "target", variables)
        faults[f"empty {list_format} list"] = empty.faults(expected=[], absent=[])
        gaps = rerun(baseline, target, list_format, folder / "target", variables)
        faults[f"{list_format} list"] = gaps.faults(port.runnable_gaps, port.absent)
    return faults


def run_in(folder: Path, suite: Suite, run_suite: RunSuite) -> Path:
    folder.mkdir()
    suite.write_noise(folder)
    results = run_suite(suite, folder)
    # A rerun must not overwrite them.
    return results.rename(folder.with_suffix(results.suffix))


@dataclass(frozen=True)
class Rerun:
    started: list[str]
    warnings: str

    def faults(self, expected: list[str], absent: list[str]) -> list[str]:
        faults = []
        if sorted(self.started) != sorted(expected):
            lacking = sorted(set(expected) - set(self.started))
            extra = sorted(set(self.started) - set(expected))
            faults.append(f"{len(self.started)} tests ran, without {lacking} and with {extra}")

        unmentioned = [tag for tag in absent if tag not in self.warnings]
        if unmentioned:
            faults.append(f"onpar does not say that the target lacks {unmentioned}")
        return faults


def rerun(
    baseline: Path,
    target: Path,
    list_format: str,
    folder: Path,
    variables: dict[str, str] | None,
) -> Rerun:
    answer = onpar.call("compare", baseline, target, "--format", list_format)
    if answer.returncode != 0:
        raise RuntimeError(f"onpar exited with {answer.returncode}: {answer.stderr}")

    (folder / "tests.txt").write_text(answer.stdout)
    execute(["sh", "-c", manual.rerun_command(list_format)], folder, variables)
    return Rerun(started_tags(folder), answer.stderr)
