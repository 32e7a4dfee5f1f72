"""Runs a real runner, and describes what happened and which files it left."""

import os
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from .omissions import Omission
from .suite import Suite

PROGRAMS = Path(__file__).parent / "programs"
PYTHON_VARIABLES = {"PYTHONPATH": str(PROGRAMS), "PYTHONDONTWRITEBYTECODE": "1"}
SECONDS_UNTIL_HUNG = 300


@dataclass
class Output:
    """A file that a runner wrote."""

    path: Path
    omissions: list[Omission] = field(default_factory=list)
    # False for a format that the manual does not offer. It may be refused, but must do no harm.
    is_supported: bool = True
    # True for such a format that is still read for whether the run stopped early.
    shows_early_stop: bool = False
    # Its path in an upload, where that is not just its name.
    uploaded_as: str | None = None


@dataclass
class Run:
    suite: Suite
    folder: Path
    outputs: list[Output]
    # Whether a failed test got another try.
    retries: bool = False
    # Whether a crash took the runner with it.
    died: bool = False
    # Whether the runner was told to stop at the first failure.
    fails_fast: bool = False
    # Whether it then forgets tests that it had already started.
    drops_running_tests: bool = False


def started_tags(folder: Path) -> list[str]:
    """Returns the journal, to which each test adds its tag when it starts."""
    return (folder / "journal").read_text().split()


def execute(command: list[str], folder: Path, variables: dict[str, str] | None = None) -> Path:
    """Runs a command in `folder`, whatever its exit status, and returns the path of its log."""
    variables = variables or {}
    # Nothing is inherited, since variables such as CI and GTEST_FILTER change what runners do.
    environment = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""),
        "LANG": "C.UTF-8",
        "HOME": str(folder),
        "SUITE_FOLDER": str(folder),
        **variables,
    }
    with (folder / "commands.txt").open("a") as commands:
        assignments = [f"{name}={value}" for name, value in variables.items()]
        print(shlex.join(assignments + command), file=commands)

    (folder / "journal").write_text("")
    log = folder / "console.log"
    with log.open("wb") as output:
        subprocess.run(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            timeout=SECONDS_UNTIL_HUNG,
            check=False,
        )
    return log


def as_ci_keeps_it(log: Path, random: Random) -> Path:
    """Sometimes rewrites a log with a CI's timestamps, or with Windows' line breaks."""
    lines = log.read_bytes().removesuffix(b"\n").split(b"\n")
    prefix = b"2026-03-01T12:00:00.1234567Z " if random.random() < 0.2 else b""
    ending = b"\r\n" if random.random() < 0.1 else b"\n"
    log.write_bytes(b"".join(prefix + line + ending for line in lines))
    return log


def some_of(random: Random, share: float, *options: str) -> list[str]:
    """Returns the arguments of each option that a draw with this chance picks."""
    picked = [option for option in options if random.random() < share]
    return shlex.split(" ".join(picked))


def one_of(random: Random, *options: str) -> list[str]:
    """Returns the arguments of one of the options."""
    return shlex.split(random.choice(options))
