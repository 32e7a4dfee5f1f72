"""LLVM's lit."""

import shlex
from pathlib import Path
from random import Random

from .. import omissions
from ..run import PROGRAMS, Output, Run, as_ci_keeps_it, execute, one_of, some_of
from ..suite import Kind, Test, generate

KINDS = [
    Kind.FAIL,
    Kind.DISABLED,
    Kind.EXPECTED_FAILURE,
    Kind.UNEXPECTED_PASS,
    Kind.FLAKY,
    Kind.CRASH,
    Kind.TIMEOUT,
    Kind.GROUP_SETUP_ERROR,
    Kind.GROUP_SKIP,
]

DIRECTIVES = {
    Kind.DISABLED: "REQUIRES: two-devices",
    Kind.GROUP_SKIP: "UNSUPPORTED: true",
    Kind.EXPECTED_FAILURE: "XFAIL: *",
    Kind.UNEXPECTED_PASS: "XFAIL: *",
    Kind.FLAKY: "ALLOW_RETRIES: 1",
    # A condition that does not parse leaves the test unresolved.
    Kind.GROUP_SETUP_ERROR: "REQUIRES: (",
}

CONFIG = """\
import lit.formats
config.name = {name!r}
config.test_format = lit.formats.ShTest()
config.suffixes = [".test"]
config.environment["SUITE_FOLDER"] = {folder!r}
"""


def run(random: Random, folder: Path) -> Run:
    suite = generate(random, KINDS)
    suite.write_noise(folder)
    root = folder / "tests"
    for group in suite.groups:
        path = root / random.choice(["", "codegen", "CodeGen/AMDGPU", "v1.2"])
        path.mkdir(parents=True, exist_ok=True)
        for test in group.tests:
            (path / f"{test.free_name.replace('/', '_')}.test").write_text(source(test))
    name = random.choice(["ops", "MLIR", "Ops Suite", "libomp.so"])
    (root / "lit.cfg").write_text(CONFIG.format(name=name, folder=str(folder)))

    fails_fast = random.random() < 0.15
    options = [
        *one_of(random, "", "-v", "-a", "-s", "-sv", "-q"),
        *some_of(random, 0.2, "--show-unsupported", "--show-xfail", "--time-tests"),
        *(["--max-failures=1", "-j1"] if fails_fast else one_of(random, "-j1", "-j3")),
    ]
    if suite.has(Kind.TIMEOUT):
        options.append("--timeout=4")
    reports = ["-o", "results.json", "--xunit-xml-output", "junit.xml"]
    log = execute(["lit", *options, *reports, "tests"], folder)

    is_quiet = bool({"-s", "-sv", "-q"} & set(options))
    outputs = [
        Output(as_ci_keeps_it(log, random), [omissions.LIT_QUIET] if is_quiet else []),
        Output(folder / "results.json", [omissions.LIT_STOP]),
        Output(folder / "junit.xml", [omissions.LIT_EXPECTATIONS]),
    ]
    return Run(
        suite, folder, outputs, retries=True, fails_fast=fails_fast, drops_running_tests=fails_fast
    )


def source(test: Test) -> str:
    command = shlex.join(["sh", str(PROGRAMS / "act.sh"), test.tag, test.kind.name])
    return f"{DIRECTIVES.get(test.kind, '')}\nRUN: {command}\n"
