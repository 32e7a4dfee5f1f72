"""Meson, with a shell script for each test."""

from pathlib import Path
from random import Random

from .. import omissions
from ..run import PROGRAMS, Output, Run, as_ci_keeps_it, execute, one_of, some_of
from ..suite import Kind, Test, generate

KINDS = [
    Kind.FAIL,
    Kind.SKIP,
    Kind.EXPECTED_FAILURE,
    Kind.UNEXPECTED_PASS,
    Kind.SETUP_ERROR,
    Kind.FLAKY,
    Kind.CRASH,
    Kind.TIMEOUT,
]

KEYWORDS = {
    Kind.EXPECTED_FAILURE: "should_fail: true",
    Kind.UNEXPECTED_PASS: "should_fail: true",
    Kind.TIMEOUT: "timeout: 1",
}


def run(random: Random, folder: Path) -> Run:
    suite = generate(random, KINDS)
    suite.write_noise(folder)
    lines = ["project('ops')", "sh = find_program('sh')"]
    for group in suite.groups:
        suites = random.choice([[], [f"part{group.number}"], ["gpu", "slow"]])
        lines += [declaration(test, suites) for test in group.tests]
    (folder / "meson.build").write_text("\n".join(lines) + "\n")
    execute(["meson", "setup", "--backend=none", "build"], folder)

    fails_fast = random.random() < 0.25
    options = [
        *one_of(random, "", "-v", "--print-errorlogs", "-q"),
        *some_of(random, 0.15, "--no-stdsplit"),
    ]
    if fails_fast:
        # Meson kills the tests that are running when it stops, and their outcomes are then unknown.
        options += ["-j1", *one_of(random, "--maxfail=1", "--repeat=2")]
    else:
        options += one_of(random, "-j1", "-j3")
    log = execute(["meson", "test", "-C", "build", "--no-rebuild", *options], folder)

    logs = folder / "build" / "meson-logs"
    outputs = [
        Output(as_ci_keeps_it(log, random), is_supported=False),
        Output(logs / "testlog.txt", is_supported=False, shows_early_stop=True),
        Output(logs / "testlog.json", [omissions.MESON_STOP]),
        Output(logs / "testlog.junit.xml", [omissions.MESON_STOP, omissions.MESON_EXPECTATIONS]),
    ]
    return Run(suite, folder, outputs, fails_fast=fails_fast)


def declaration(test: Test, suites: list[str]) -> str:
    arguments = [str(PROGRAMS / "act.sh"), test.tag, test.kind.name]
    name = test.free_name.replace("'", r"\'")
    keywords = KEYWORDS.get(test.kind, "")
    return f"test('{name}', sh, args: {arguments}, suite: {suites}, {keywords})"
