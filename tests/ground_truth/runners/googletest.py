"""googletest."""

from pathlib import Path
from random import Random

from .. import omissions
from ..run import Output, Run, as_ci_keeps_it, execute, one_of, some_of
from ..suite import Kind, Suite, generate
from .native import PlannedTest, built, write_plan

KINDS = [
    Kind.FAIL,
    Kind.EXCEPTION,
    Kind.SKIP,
    Kind.DISABLED,
    Kind.FLAKY,
    Kind.SETUP_ERROR,
    Kind.TEARDOWN_ERROR,
    Kind.CRASH,
    Kind.GROUP_SETUP_ERROR,
    Kind.GROUP_TEARDOWN_ERROR,
    Kind.GROUP_SKIP,
]


def program() -> str:
    return built("googletest", ["-lgtest", "-pthread"])


def run(random: Random, folder: Path) -> Run:
    suite = generate(random, KINDS)
    suite.write_noise(folder)
    write_plan(folder, plan(suite, random))

    report_format = random.choice(["xml", "json"])
    options = [
        f"--gtest_output={report_format}:test.{report_format}",
        *some_of(random, 0.2, "--gtest_shuffle --gtest_random_seed=7", "--gtest_color=yes"),
        *some_of(random, 0.15, "--gtest_print_time=0", "--gtest_brief=1"),
        *one_of(random, "", "", "", "", "--gtest_fail_fast", "--gtest_repeat=2"),
    ]
    log = Output(execute([program(), *options], folder))
    report = Output(folder / f"test.{report_format}")
    if "--gtest_brief=1" in options:
        log.omissions.append(omissions.GOOGLETEST_BRIEF)
    if "--gtest_repeat=2" in options:
        report.omissions.append(omissions.GOOGLETEST_REPEAT)

    if report_format == "xml" and random.random() < 0.3:
        log.uploaded_as = "bazel-testlogs/tests/ops_test/test.log"
        report.uploaded_as = "bazel-testlogs/tests/ops_test/test.xml"
    else:
        as_ci_keeps_it(log.path, random)
    return Run(
        suite,
        folder,
        [log, report],
        died=suite.has(Kind.CRASH),
        fails_fast="--gtest_fail_fast" in options,
    )


def plan(suite: Suite, random: Random) -> list[PlannedTest]:
    planned = []
    for group in suite.groups:
        group_name = random.choice(["Ops{}", "Sizes/Ops{}", "Ops/{}"]).format(group.number)
        for test in group.tests:
            prefix = "DISABLED_" if test.kind is Kind.DISABLED else ""
            index = "/0" if test.awkward else ""
            planned.append(PlannedTest(test, group_name, prefix + test.tag + index))
    return planned
