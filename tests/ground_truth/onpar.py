"""Drives the binary that $ONPAR names."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

BAD_INPUT = 2


@dataclass(frozen=True)
class ReadTest:
    full_name: str
    status: str


@dataclass(frozen=True)
class Reading:
    is_complete: bool
    incomplete_because: list[str]
    tests: list[ReadTest]


def call(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    command = [os.environ["ONPAR"], *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


def read(folder: Path) -> Reading:
    """Returns what onpar reads in a folder. A refusal is an incomplete reading."""
    answer = call("inspect", folder, "--tests", "--format", "json")
    if answer.returncode == BAD_INPUT:
        return Reading(is_complete=False, incomplete_because=[answer.stderr.strip()], tests=[])
    if answer.returncode != 0:
        raise RuntimeError(f"onpar exited with {answer.returncode}: {answer.stderr}")

    report = json.loads(answer.stdout)
    tests = []
    for test in report["tests"]:
        parts = [test["suite"], test["class"], test["name"]]
        tests.append(ReadTest(" ".join(parts).strip(), test["status"]))
    return Reading(report["complete"], report["incomplete_because"], tests)
