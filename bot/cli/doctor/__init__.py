"""The checklist of `bullpen doctor`. Each module is one provider, and only reads.

A provider yields findings. One that raises a BullpenError has failed, and the error's text is its finding.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

from bot.cli.doctor import account, alerts, buying, clock, feeds, files, git, models
from bot.cli.doctor.findings import Diagnosis
from bot.routines.desk import Desk

# Run once, with the desk's folder.
DESK_CHECKS: dict[str, Callable[[Path], Iterator[Diagnosis]]] = {
    "files": files.checks,
    "git": git.checks,
    "telegram": alerts.telegram_checks,
    "github": alerts.github_checks,
    "heartbeat": alerts.heartbeat_checks,
}
# Run for each profile, on a desk whose writes stay in memory.
PROFILE_CHECKS: dict[str, Callable[[Desk], Iterator[Diagnosis]]] = {
    "account": account.checks,
    "clock": clock.checks,
    "feeds": feeds.checks,
    "models": models.checks,
    "buying": buying.checks,
}
