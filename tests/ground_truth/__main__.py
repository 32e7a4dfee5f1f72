"""The command line. `scripts/ground-truth` installs the runners, and then calls this."""

import argparse
import os
import resource
import shutil
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

from . import manual, readings, reruns
from .runners import RUNNERS

READING_CHECKS = {runner: partial(readings.check, runner) for runner in RUNNERS}
# These do the same for every seed, so they run for the first only.
UNSEEDED_CHECKS = {"manual": manual.check_omissions, **reruns.LONG_LIST_CHECKS}
CHECKS = {**READING_CHECKS, **reruns.CHECKS, **UNSEEDED_CHECKS}


@dataclass(frozen=True)
class Case:
    check: str
    seed: int

    @property
    def folder(self) -> Path:
        return Path(os.environ["GROUND_TRUTH_FOLDER"]) / "cases" / f"{self.check}-{self.seed}"

    def faults(self) -> dict[str, list[str]]:
        """Runs the case, and returns the faults of each of its steps. A failure keeps its files."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        try:
            faults = CHECKS[self.check](Random(f"{self.check} {self.seed}"), self.folder)
        except Exception:
            return {"the case itself": [traceback.format_exc()]}

        if not any(faults.values()):
            shutil.rmtree(self.folder)
        return faults


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/ground-truth")
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--seed", type=int, default=0, help="the first seed [default: 0]")
    parser.add_argument("--seeds", type=int, default=1, help="how many to try [default: 1]")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="cases at a time")
    return parser.parse_args()


def choose_cases(arguments: argparse.Namespace) -> list[Case]:
    cases = []
    for seed in range(arguments.seed, arguments.seed + arguments.seeds):
        for check in arguments.only:
            if seed == arguments.seed or check not in UNSEEDED_CHECKS:
                cases.append(Case(check, seed))
    return cases


def report(case: Case, failures: dict[str, list[str]]) -> None:
    print(f"FAILED {case.check}, seed {case.seed}")
    for step, faults in failures.items():
        for fault in faults:
            print(f"  {step}: {fault}")
    print(f"  Its files are in {case.folder}")
    print(
        f"  To repeat it: scripts/ground-truth --only {case.check} --seed {case.seed}", flush=True
    )


def main() -> int:
    arguments = parse_arguments()
    # Tests crash on purpose, and their core dumps are of no use.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    cases = choose_cases(arguments)
    passed = 0
    failed = 0
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for case, steps in zip(cases, pool.map(Case.faults, cases), strict=True):
            failures = {step: faults for step, faults in steps.items() if faults}
            passed += len(steps) - len(failures)
            failed += len(failures)
            if failures:
                report(case, failures)

    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
