"""Generates suites whose outcomes are known, whichever runner runs them."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from random import Random


class Kind(Enum):
    """What a test does. The test programs know these names too."""

    PASS = auto()
    FAIL = auto()
    EXCEPTION = auto()
    SKIP = auto()
    # Prints HIP's skip marker, and exits with 0.
    PRINTED_SKIP = auto()
    DISABLED = auto()
    EXPECTED_FAILURE = auto()
    UNEXPECTED_PASS = auto()
    # Passes, and is marked as allowed to fail.
    TOLERATED_PASS = auto()
    # Fails on its first try only.
    FLAKY = auto()
    SUBTESTS_PASS = auto()
    # The first of two subtests fails.
    SUBTEST_FAILS = auto()
    SUBTESTS_SKIP = auto()
    FAILS_AFTER_SUBTESTS = auto()
    SETUP_ERROR = auto()
    TEARDOWN_ERROR = auto()
    CRASH = auto()
    TIMEOUT = auto()
    # These come from the test's class or module, so all its tests share them.
    GROUP_SETUP_ERROR = auto()
    GROUP_TEARDOWN_ERROR = auto()
    GROUP_SKIP = auto()


GROUP_KINDS = (Kind.GROUP_SETUP_ERROR, Kind.GROUP_TEARDOWN_ERROR, Kind.GROUP_SKIP)

# Every name holds a tag, by which the judge knows the test however onpar splits or spells the name.
TAG = re.compile(r"q\d+z")

# The programs name subtests with these words.
PASSING_SUBTEST = "goodpart"
OTHER_SUBTEST = "otherpart"

NOISE = (
    b"loading kernels\n",
    b"no line break at the end",
    b"\n\n",
    b"PASSED\n",
    b"FAILED to open the kernel cache, compiling\n",
    b"ERROR: no second device, using the first\n",
    b"SKIPPED 3 of 12 shapes\n",
    b"warming up ... ok\n",
    b"ok\n",
    b"OK\n",
    b"Test passed.\n",
    b"3 passed, 1 failed\n",
    b"[ INFO ] device 0: gfx942\n",
    b"========== results ==========\n",
    b"----------------------------------------------------------------------\n",
    b"\x1b[32mgreen\x1b[0m <b>&amp;</b> ]]>\n",
    b"10%\r50%\r100%\n",
    "größe: 5 µs ✓\n".encode(),
    b"a row of a long table\n" * 80,
)

AWKWARD_TEXTS = (
    "float16",
    "a b",
    "1.5",
    "-1",
    "(2, 3)",
    "[x]",
    "a::b",
    "a/b",
    "vector<int, 3>",
    "x - y",
    "größe",
    "it's",
    "a|b",
    "PASSED",
    "FAILED twice",
    "50%",
    "u@v",
    "wait ... ok",
)


@dataclass(frozen=True)
class Test:
    tag: str
    kind: Kind
    # What the test prints.
    noise: bytes
    # Text for the name or a parameter, where the runner allows any. It may be empty.
    awkward: str

    @property
    def free_name(self) -> str:
        """The test's name under a runner that takes any text as one."""
        return f"{self.tag} {self.awkward}".strip()


@dataclass(frozen=True)
class Group:
    """A class, module or folder of tests."""

    number: int
    tests: list[Test]

    @property
    def kind(self) -> Kind | None:
        """What the group does to all its tests, if anything."""
        first = self.tests[0].kind
        return first if first in GROUP_KINDS else None


@dataclass(frozen=True)
class Suite:
    groups: list[Group]

    @property
    def tests(self) -> list[Test]:
        return [test for group in self.groups for test in group.tests]

    def has(self, kind: Kind) -> bool:
        return any(test.kind is kind for test in self.tests)

    def write_noise(self, folder: Path) -> None:
        """Writes the files that the tests copy to their output."""
        (folder / "noise").mkdir()
        for test in self.tests:
            (folder / "noise" / test.tag).write_bytes(test.noise)


def generate(random: Random, kinds: list[Kind]) -> Suite:
    """Returns a suite of passes and a few of `kinds`, so that one kind seldom hides another."""
    chosen = random.sample(kinds, random.randint(0, min(4, len(kinds))))
    test_kinds = [kind for kind in chosen if kind not in GROUP_KINDS]
    test_kinds += [Kind.PASS] * max(1, len(test_kinds))

    kinds_by_group = []
    for _ in range(random.randint(1, 3)):
        kinds_by_group.append(random.choices(test_kinds, k=random.randint(1, 4)))
    kinds_by_group[0].append(Kind.PASS)
    kinds_by_group += [[kind, kind] for kind in chosen if kind in GROUP_KINDS]
    random.shuffle(kinds_by_group)

    noise_share = random.choice([0, 0.3, 0.8])
    groups = []
    for number, group_kinds in enumerate(kinds_by_group):
        tests = []
        for position, kind in enumerate(group_kinds):
            noise = b""
            if random.random() < noise_share:
                noise = b"".join(random.sample(NOISE, random.randint(1, 2)))
            awkward = random.choice(AWKWARD_TEXTS) if random.random() < 0.4 else ""
            tests.append(Test(f"q{number}{position}z", kind, noise, awkward))
        groups.append(Group(number, tests))
    return Suite(groups)
