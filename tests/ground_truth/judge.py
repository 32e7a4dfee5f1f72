"""Compares one reading with the truth. It knows nothing of how onpar reads a file."""

from .omissions import Fact
from .onpar import Reading, ReadTest
from .run import Output, Run
from .suite import PASSING_SUBTEST, TAG, Kind, Test
from .truth import ABSENT, Truth


def faults_of(reading: Reading, outputs: list[Output], run: Run, truth: Truth) -> list[str]:
    """Returns what is wrong with a reading of these outputs."""
    unknown = facts_left_out(outputs)
    if not reading.is_complete:
        may_have_stopped = run.died or (run.fails_fast and has_failure(run, truth))
        has_unknown_outcome = any(test.kind in unknown for test in run.suite.tests)
        if may_have_stopped or has_unknown_outcome or Fact.NAMES in unknown:
            return []
        return [f"a healthy run is incomplete: {'; '.join(reading.incomplete_because)}"]

    faults = []
    entries_by_tag = {test.tag: [] for test in run.suite.tests}
    for entry in reading.tests:
        tag = TAG.search(entry.full_name)
        if tag:
            entries_by_tag[tag.group()].append(entry)
        elif entry.status == "passed":
            faults.append(f"a pass is invented: {entry.full_name}")

    for test in run.suite.tests:
        if test.kind not in unknown:
            faults += faults_of_test(test, entries_by_tag[test.tag], truth)

    # After a crash, the tests that never ran are rightly missed: the port is to blame.
    unnamed = sorted(tag for tag in truth.unreached if not entries_by_tag[tag])
    if unnamed and not run.died and Fact.EARLY_STOP not in unknown:
        faults.append(f"a run that stopped early is complete: it lacks {', '.join(unnamed)}")
    return faults


def facts_left_out(outputs: list[Output]) -> set[Fact | Kind]:
    """Returns the facts that none of the outputs holds. One file that has a fact is enough."""
    supported = [output for output in outputs if output.is_supported]
    if not supported:
        return {Fact.NAMES}

    left_out = {*Fact, *Kind}
    for output in supported:
        left_out &= {fact for omission in output.omissions for fact in omission.facts}
    if any(output.shows_early_stop for output in outputs):
        left_out.discard(Fact.EARLY_STOP)
    return left_out


def has_failure(run: Run, truth: Truth) -> bool:
    if run.suite.has(Kind.GROUP_TEARDOWN_ERROR):
        return True
    return any("failed" in statuses for statuses in truth.statuses.values())


def faults_of_test(test: Test, entries: list[ReadTest], truth: Truth) -> list[str]:
    # A subtest that really passed may count by itself, beside its test.
    whole = [entry for entry in entries if not is_true_subtest_pass(entry)]
    if not whole and test.kind is Kind.SUBTESTS_PASS:
        whole = entries[:1]

    statuses = [entry.status for entry in whole] or [ABSENT]
    wrong = [status for status in statuses if status not in truth.statuses[test.tag]]
    if wrong:
        return [f"{test.kind.name} is read as {wrong[0]}: {test.tag}"]
    if statuses.count("passed") > 1:
        return [f"{test.kind.name} counts twice: {[entry.full_name for entry in whole]}"]
    return []


def is_true_subtest_pass(entry: ReadTest) -> bool:
    return entry.status == "passed" and PASSING_SUBTEST in entry.full_name
