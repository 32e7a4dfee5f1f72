"""unittest, and the two runners that are built on it: xmlrunner and absltest."""

from pathlib import Path
from random import Random
from textwrap import indent

from .. import omissions
from ..run import PYTHON_VARIABLES, Output, Run, as_ci_keeps_it, execute, one_of, some_of
from ..suite import Group, Kind, Suite, Test, generate

OTHER_KINDS = (Kind.PASS, Kind.PRINTED_SKIP, Kind.TOLERATED_PASS, Kind.TIMEOUT)
KINDS = [kind for kind in Kind if kind not in OTHER_KINDS]

DECORATORS = {
    Kind.DISABLED: "@unittest.skip('needs two devices')",
    Kind.EXPECTED_FAILURE: "@unittest.expectedFailure",
    Kind.UNEXPECTED_PASS: "@unittest.expectedFailure",
}
CLASS_METHODS = {
    Kind.GROUP_SETUP_ERROR: "setUpClass(cls): raise RuntimeError('no device')",
    Kind.GROUP_TEARDOWN_ERROR: "tearDownClass(cls): raise RuntimeError('memory leaked')",
    Kind.GROUP_SKIP: "setUpClass(cls): raise unittest.SkipTest('needs two devices')",
}

FIXTURES = """\
    def setUp(self):
        for tag in {broken_setups}:
            if tag in self.id():
                start(tag)
                raise RuntimeError("no device")

    def tearDown(self):
        if any(tag in self.id() for tag in {broken_teardowns}):
            raise RuntimeError("memory leaked")
"""


def run_unittest(random: Random, folder: Path) -> Run:
    suite = write_suite(random, folder, is_absltest=False)
    options = [*one_of(random, "-v", "-v", "-v", "-v", ""), *common_options(random)]
    log = run_python(["-m", "unittest", *options, "ops_test"], random, folder)

    left_out = [omissions.UNITTEST_STOP]
    if "-v" not in options:
        left_out.append(omissions.UNITTEST_QUIET)
    return finished(suite, folder, options, [Output(as_ci_keeps_it(log, random), left_out)])


def run_xmlrunner(random: Random, folder: Path) -> Run:
    suite = write_suite(random, folder, is_absltest=False)
    options = [*one_of(random, "-v", ""), *common_options(random)]
    arguments = ["-m", "xmlrunner", "--output-file", "junit.xml", *options, "ops_test"]
    log = run_python(arguments, random, folder)

    outputs = [
        Output(as_ci_keeps_it(log, random), is_supported=False),
        Output(folder / "junit.xml", [omissions.UNITTEST_STOP]),
    ]
    return finished(suite, folder, options, outputs)


def run_absltest(random: Random, folder: Path) -> Run:
    suite = write_suite(random, folder, is_absltest=True)
    options = common_options(random)
    shuffle = some_of(random, 0.2, "--test_randomize_ordering_seed=7")
    arguments = ["ops_test.py", "--xml_output_file=test.xml", *shuffle, "--", *options]
    log = Output(run_python(arguments, random, folder), [omissions.UNITTEST_STOP])
    report = Output(folder / "test.xml", [omissions.UNITTEST_STOP])
    if suite.has(Kind.EXPECTED_FAILURE):
        log.omissions.append(omissions.ABSLTEST_LOG_EXPECTATIONS)
        report.omissions.append(omissions.ABSLTEST_XML_EXPECTATIONS)

    if random.random() < 0.4:
        log.uploaded_as = "bazel-testlogs/tests/ops_test/test.log"
        report.uploaded_as = "bazel-testlogs/tests/ops_test/test.xml"
    else:
        as_ci_keeps_it(log.path, random)
    return finished(suite, folder, options, [log, report])


def common_options(random: Random) -> list[str]:
    return some_of(random, 0.15, "-b", "-f", "--locals")


def run_python(arguments: list[str], random: Random, folder: Path) -> Path:
    return execute(["python", *some_of(random, 0.5, "-u"), *arguments], folder, PYTHON_VARIABLES)


def finished(suite: Suite, folder: Path, options: list[str], outputs: list[Output]) -> Run:
    return Run(suite, folder, outputs, died=suite.has(Kind.CRASH), fails_fast="-f" in options)


def write_suite(random: Random, folder: Path, *, is_absltest: bool) -> Suite:
    suite = generate(random, KINDS)
    suite.write_noise(folder)

    lines = ["import unittest", "from act import act, start"]
    if is_absltest:
        lines.append("from absl.testing import absltest, parameterized")
    for group in suite.groups:
        lines.append(class_source(group, random, is_absltest=is_absltest))
    if is_absltest:
        lines.append("absltest.main()")
    (folder / "ops_test.py").write_text("\n".join(lines) + "\n")
    return suite


def class_source(group: Group, random: Random, *, is_absltest: bool) -> str:
    base = "parameterized.TestCase" if is_absltest else "unittest.TestCase"
    fixtures = FIXTURES.format(
        broken_setups=[test.tag for test in group.tests if test.kind is Kind.SETUP_ERROR],
        broken_teardowns=[test.tag for test in group.tests if test.kind is Kind.TEARDOWN_ERROR],
    )
    lines = [f"class Ops{group.number}Test({base}):", fixtures]
    if group.kind:
        lines.append(f"    @classmethod\n    def {CLASS_METHODS[group.kind]}")
    for test in group.tests:
        lines.append(indent(method_source(test, random, is_absltest=is_absltest), "    "))
    return "\n".join(lines)


def method_source(test: Test, random: Random, *, is_absltest: bool) -> str:
    lines = []
    if test.awkward and is_absltest:
        named = f"named_parameters(({'_' + test.awkward!r}, 1))"
        numbered = f"parameters(({test.awkward!r},))"
        lines.append(f"@parameterized.{random.choice([named, numbered])}")
    if test.kind in DECORATORS:
        lines.append(DECORATORS[test.kind])

    lines.append(f"def test_{test.tag}(self, *values):")
    if test.awkward and not is_absltest:
        # unittest prints a docstring's first line between the name and the verdict.
        lines.append(f"    {'Checks ' + test.awkward!r}")
    lines.append(f"    act({test.tag!r}, {test.kind.name!r}, self.subTest, skip=self.skipTest)")
    return "\n".join(lines)
