"""The files that the owner edits."""

from collections.abc import Iterator
from pathlib import Path

from bot.adapters.files.policy import check_desk
from bot.adapters.stores.folder import read_file
from bot.cli.doctor.findings import Diagnosis
from bot.core.control import CONTROL_PATH, parse_control


def checks(root: Path) -> Iterator[Diagnosis]:
    _, problems = check_desk(root)
    for problem in problems:
        yield Diagnosis("files", "fail", str(problem))
    if not problems:
        yield Diagnosis("files", "ok", "policy/ and control.md have no mistakes.")
    switch = parse_control(read_file(root / CONTROL_PATH)).switch
    if switch == "ACTIVE":
        yield Diagnosis("switch", "ok", "ACTIVE.")
    else:
        remedy = f"When all else passes, write `STATUS: ACTIVE` in {CONTROL_PATH} and push it."
        yield Diagnosis("switch", "warn", f"{switch}, so nothing is bought.", remedy)
