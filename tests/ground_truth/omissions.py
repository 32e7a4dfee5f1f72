"""The facts that runners leave out of their files. The judge excuses nothing else."""

from dataclasses import dataclass
from enum import Enum, auto

from .suite import Kind


class Fact(Enum):
    """A fact about a whole run."""

    # Without it, a reading of a healthy run may be incomplete.
    NAMES = auto()
    # Without it, a reading of a run that stopped early may be complete.
    EARLY_STOP = auto()


@dataclass(frozen=True)
class Omission:
    """A row of the manual's table. A kind among `facts` stands for the outcome of such tests."""

    facts: tuple[Fact | Kind, ...]
    file: str
    left_out: str
    cure: str


PYTEST_QUIET = Omission(
    (Fact.NAMES,),
    "pytest's log without `-v`",
    "the names of passes",
    "`-v` or `-rA`",
)
PYTEST_SKIPPED_SUBTESTS = Omission(
    (Kind.SUBTESTS_SKIP,),
    "pytest's log and JSON report without `-v`",
    "that a test's subtests skipped",
    "`-v`, or add the XML",
)
PYTEST_FAILED_SUBTESTS = Omission(
    (Fact.NAMES,),
    "pytest's JSON report",
    "a failed subtest, if a later one passes",
    "add the XML",
)
PYTEST_STOP = Omission(
    (Fact.EARLY_STOP,),
    "pytest's XML and report log",
    "that `-x` stopped the run",
    "add the log",
)
UNITTEST_QUIET = Omission(
    (Fact.NAMES,),
    "unittest's log without `-v`",
    "the names of passes",
    "`-v`",
)
UNITTEST_STOP = Omission(
    (Fact.EARLY_STOP,),
    "every file of unittest, xmlrunner and absltest",
    "that `--failfast` stopped the run",
    "run without it",
)
ABSLTEST_LOG_EXPECTATIONS = Omission(
    (Fact.NAMES,),
    "absltest's log",
    "which passes are expected failures; it only counts them",
    "run it with pytest or `unittest -v`",
)
ABSLTEST_XML_EXPECTATIONS = Omission(
    (Fact.NAMES, Kind.EXPECTED_FAILURE),
    "absltest's XML",
    "that a pass is an expected failure",
    "run it with pytest or `unittest -v`",
)
GOOGLETEST_BRIEF = Omission(
    (Fact.NAMES,),
    "googletest's log with `--gtest_brief`",
    "the names of passes",
    "add the XML or JSON",
)
GOOGLETEST_REPEAT = Omission(
    (Kind.FLAKY,),
    "googletest's XML and JSON with `--gtest_repeat`",
    "failures before the last round",
    "add the log",
)
ABORT_STOP = Omission(
    (Fact.EARLY_STOP,),
    "Catch2's and doctest's XML",
    "that `--abort` or `--abort-after` stopped the run",
    "run without it",
)
CATCH2_UNEXPECTED_PASS = Omission(
    (Kind.UNEXPECTED_PASS,),
    "Catch2's XML",
    "which `[!shouldfail]` test passed",
    "run each test through CTest",
)
DOCTEST_DECORATORS = Omission(
    (Kind.TIMEOUT, Kind.UNEXPECTED_PASS, Kind.EXPECTED_FAILURE),
    "doctest's XML",
    "what `timeout` and `should_fail` made of a test",
    "run each test through CTest",
)
CTEST_PASSING_OUTPUT = Omission(
    (Kind.PRINTED_SKIP,),
    "CTest's log without `-V`",
    "a skip that a test only prints",
    "`-V`, or `SKIP_REGULAR_EXPRESSION`",
)
CTEST_CUT_OUTPUT = Omission(
    (Kind.PRINTED_SKIP,),
    "CTest's XML files",
    "a skip that is printed after 1,024 bytes",
    "add the log of `-V`, or raise `--test-output-size-passed`",
)
CTEST_STOP = Omission(
    (Fact.EARLY_STOP,),
    "CTest's XML files",
    "that `--stop-on-failure` stopped the run",
    "add the log",
)
MESON_EXPECTATIONS = Omission(
    (Kind.EXPECTED_FAILURE,),
    "Meson's XML",
    "that a pass is an expected failure",
    "add `testlog.json`",
)
MESON_STOP = Omission(
    (Fact.EARLY_STOP,),
    "Meson's XML and JSON",
    "that `--maxfail` or `--repeat` stopped the run",
    "add `testlog.txt`",
)
LIT_QUIET = Omission(
    (Fact.NAMES, Kind.EXPECTED_FAILURE),
    "lit's log with `-s` or `-q`",
    "the names of passes and expected failures",
    "add the JSON",
)
LIT_EXPECTATIONS = Omission(
    (Kind.EXPECTED_FAILURE,),
    "lit's XML",
    "that a pass is an expected failure",
    "add the JSON or the log",
)
LIT_STOP = Omission(
    (Fact.EARLY_STOP,),
    "lit's JSON",
    "that `--max-failures` stopped the run",
    "add the XML or the log",
)


def table() -> str:
    """Returns every omission above, as the table that docs/formats.md must hold."""
    lines = ["| File | What it leaves out | Cure |", "|---|---|---|"]
    for omission in globals().values():
        if isinstance(omission, Omission):
            lines.append(f"| {omission.file} | {omission.left_out} | {omission.cure} |")
    return "\n".join(lines) + "\n"
