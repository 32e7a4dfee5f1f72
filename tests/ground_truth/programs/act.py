"""The body of every generated Python test."""

import os
import sys
import time
from pathlib import Path

FOLDER = Path(os.environ["SUITE_FOLDER"])


def start(tag):
    with (FOLDER / "journal").open("a") as journal:
        journal.write(tag + "\n")
    sys.stdout.write((FOLDER / "noise" / tag).read_bytes().decode())


def is_first_try(tag):
    return (FOLDER / "journal").read_text().split().count(tag) == 1


def act(tag, kind, subtest=None, skip=None):
    """Does what `kind` says. `subtest` and `skip` are the runner's own functions."""
    start(tag)
    match kind:
        case "FAIL" | "EXPECTED_FAILURE":
            raise AssertionError("values differ\n1 != 2")
        case "EXCEPTION":
            raise RuntimeError("no kernel for this device")
        case "SKIP":
            skip("float64 isn't supported (yet)")
        case "FLAKY":
            assert not is_first_try(tag)
        case "SUBTESTS_PASS" | "FAILS_AFTER_SUBTESTS":
            for size in (1, 2):
                with subtest("goodpart", size=size):
                    pass
            assert kind == "SUBTESTS_PASS"
        case "SUBTEST_FAILS":
            with subtest("otherpart"):
                raise AssertionError("values differ")
            with subtest("goodpart"):
                pass
        case "SUBTESTS_SKIP":
            for size in (1, 2):
                with subtest("otherpart", size=size):
                    skip("too large")
        case "CRASH":
            os.abort()
        case "TIMEOUT":
            time.sleep(60)
