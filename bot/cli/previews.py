"""Compares two states of the files that people edit."""

from pathlib import Path

from bot.adapters.clocks import SystemClock
from bot.adapters.files.policy import check_desk
from bot.adapters.stores.folder import FolderStore
from bot.core.control import CONTROL_PATH, parse_control
from bot.core.errors import BadInput
from bot.publish.policy_changes import control_changes, policy_changes, rejudge
from bot.reports.preview import Change, Preview

STEERING_PATHS = ("policy", CONTROL_PATH)


def compare(root: Path, before: Path, after: Path) -> Preview:
    """The verdicts come from the desk at `root`. Raises BadInput with every mistake in `after`."""
    (old, _), (new, problems) = check_desk(before), check_desk(after)
    if problems or new is None:
        raise BadInput(problems)
    changes = list(control_changes(*(parse_control(FolderStore(each).read(CONTROL_PATH)) for each in (before, after))))
    if old is None:
        mends = Change("other", "The present policy has mistakes, which this mends. There is nothing to compare.")
        return Preview([*changes, mends], 0, [])
    changes += policy_changes(old, new)
    return Preview(changes, *rejudge(FolderStore(root), old, new, SystemClock().now().date()))
