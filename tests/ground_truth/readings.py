"""Runs one generated suite, and reads its files alone and in every combination."""

import os
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from random import Random

from . import onpar
from .judge import faults_of
from .run import Output
from .runners import RUNNERS
from .truth import truth_of


def check(runner: str, random: Random, folder: Path) -> dict[str, list[str]]:
    """Returns the faults of each reading, by the name of its folder."""
    run = RUNNERS[runner](random, folder)
    truth = truth_of(run)

    written = [output for output in run.outputs if output.path.exists()]
    if len(written) < len(run.outputs) and not run.died:
        raise RuntimeError("the runner did not write all its files")

    faults = {}
    for outputs in every_combination(written):
        upload = gather(outputs, folder / "readings")
        faults[upload.name] = faults_of(onpar.read(upload), outputs, run, truth)
    return faults


def every_combination(outputs: list[Output]) -> Iterator[list[Output]]:
    for size in range(1, len(outputs) + 1):
        for chosen in combinations(outputs, size):
            yield list(chosen)


def gather(outputs: list[Output], parent: Path) -> Path:
    """Returns a new folder that holds just these outputs."""
    upload = parent / "+".join(output.path.name for output in outputs)
    for output in outputs:
        link = upload / (output.uploaded_as or output.path.name)
        link.parent.mkdir(parents=True, exist_ok=True)
        os.link(output.path, link)
    return upload
