"""Reads the manual, so that what it tells users is what gets tested."""

import re
from pathlib import Path
from random import Random

from . import omissions

DOCS = Path(__file__).parents[2] / "docs"


def rerun_command(list_format: str) -> str:
    """Returns the shell command that the manual gives for a rerun list in `tests.txt`."""
    page = (DOCS / "queries.md").read_text()
    row = re.search(rf"^\| `{list_format}` \| `([^`]+)`", page, re.MULTILINE)
    if row is None:
        raise RuntimeError(f"docs/queries.md has no command for the format {list_format}")
    return row.group(1)


def check_omissions(_random: Random, _folder: Path) -> dict[str, list[str]]:
    """Checks that the manual admits to every omission that the judge excuses."""
    faults = []
    if omissions.table() not in (DOCS / "formats.md").read_text():
        faults.append(f"it lacks this table:\n{omissions.table()}")
    return {"docs/formats.md": faults}
