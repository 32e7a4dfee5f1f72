"""Builds the C++ programs, each of which registers the tests that a plan lists."""

import hashlib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

from ..run import PROGRAMS
from ..suite import Test

BUILD_LOCK = Lock()


@dataclass(frozen=True)
class PlannedTest:
    test: Test
    group: str
    name: str


def write_plan(folder: Path, planned: list[PlannedTest]) -> None:
    """Writes the file that programs/plan.h reads."""
    with (folder / "plan.tsv").open("w") as plan:
        for entry in planned:
            test = entry.test
            print(
                test.tag, test.kind.name, entry.group, entry.name, test.awkward, sep="\t", file=plan
            )


def has_header(header: str) -> bool:
    source = f"#if !__has_include(<{header}>)\n#error\n#endif\n"
    command = ["c++", "-E", "-x", "c++", "-"]
    answer = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
    return answer.returncode == 0


def built(name: str, libraries: list[str]) -> str:
    """Returns a program's path. It is compiled once for each version of its source."""
    source = PROGRAMS / f"{name}.cpp"
    digest = hashlib.sha256(source.read_bytes() + (PROGRAMS / "plan.h").read_bytes()).hexdigest()
    program = Path(os.environ["GROUND_TRUTH_FOLDER"]) / "programs" / digest[:16] / name

    with BUILD_LOCK:
        if not program.exists():
            program.parent.mkdir(parents=True, exist_ok=True)
            unfinished = program.with_suffix(".new")
            subprocess.run(["c++", "-std=c++17", source, "-o", unfinished, *libraries], check=True)
            unfinished.rename(program)
    return str(program)
