"""Works out what really happened in a run, from its plan and its journal alone."""

from dataclasses import dataclass

from .run import Run, started_tags
from .suite import Kind, Test

ABSENT = "absent"
PASSED = frozenset({"passed"})
FAILED = frozenset({"failed", "error"})
# Many logs count skips without naming them, which changes no score.
NOT_JUDGED = frozenset({"skipped", "xfailed", ABSENT})
NOT_PASSED = FAILED | NOT_JUDGED

PASSING_KINDS = (Kind.PASS, Kind.TOLERATED_PASS, Kind.SUBTESTS_PASS, Kind.GROUP_TEARDOWN_ERROR)
NOT_JUDGED_KINDS = (
    Kind.SKIP,
    Kind.PRINTED_SKIP,
    Kind.DISABLED,
    Kind.EXPECTED_FAILURE,
    Kind.SUBTESTS_SKIP,
    Kind.GROUP_SKIP,
)
# These tests run no code, or may be killed before they reach the journal.
UNJOURNALED_KINDS = (Kind.DISABLED, Kind.TIMEOUT, Kind.GROUP_SETUP_ERROR, Kind.GROUP_SKIP)


@dataclass(frozen=True)
class Truth:
    # By tag, the statuses that describe the test rightly.
    statuses: dict[str, frozenset[str]]
    # The tags of the tests that the runner never reached.
    unreached: set[str]


def truth_of(run: Run) -> Truth:
    started = set(started_tags(run.folder))
    statuses = {}
    unreached = set()
    for test in run.suite.tests:
        if test.tag in started:
            statuses[test.tag] = statuses_once_started(test, run)
            if run.drops_running_tests:
                statuses[test.tag] |= NOT_JUDGED
        elif test.kind in UNJOURNALED_KINDS:
            statuses[test.tag] = NOT_JUDGED if test.kind in NOT_JUDGED_KINDS else NOT_PASSED
        else:
            statuses[test.tag] = NOT_PASSED
            unreached.add(test.tag)

    if unreached and not (run.died or run.fails_fast):
        raise RuntimeError(f"the runner never started {sorted(unreached)}")
    return Truth(statuses, unreached)


def statuses_once_started(test: Test, run: Run) -> frozenset[str]:
    if test.kind in PASSING_KINDS:
        return PASSED
    # googletest 1.12 ignores a skip in SetUpTestSuite, and runs the tests.
    if test.kind is Kind.GROUP_SKIP:
        return PASSED
    if test.kind in NOT_JUDGED_KINDS:
        return NOT_JUDGED
    if test.kind is Kind.FLAKY and run.retries:
        return PASSED
    return FAILED
