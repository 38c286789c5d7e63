"""The files that the owner edits."""

from collections.abc import Iterator
from pathlib import Path

from bot.adapters.files.policy import check_desk
from bot.adapters.stores.folder import read_file
from bot.cli.doctor.findings import Finding
from bot.core.control import CONTROL_PATH, parse_control


def checks(root: Path) -> Iterator[Finding]:
    _, problems = check_desk(root)
    for problem in problems:
        yield Finding("files", "fail", str(problem))
    if not problems:
        yield Finding("files", "ok", "policy/ and control.md have no mistakes.")
    switch = parse_control(read_file(root / CONTROL_PATH)).switch
    if switch == "ACTIVE":
        yield Finding("switch", "ok", "ACTIVE.")
    else:
        remedy = f"When all else passes, write `STATUS: ACTIVE` in {CONTROL_PATH} and push it."
        yield Finding("switch", "warn", f"{switch}, so nothing is bought.", remedy)
