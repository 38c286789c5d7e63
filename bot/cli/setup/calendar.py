"""The first earnings dates: a pull request for the owner to merge, or the owner's word that the feed is trusted."""

import re
from collections.abc import Sequence
from pathlib import Path

from bot.adapters.clocks import SystemClock
from bot.adapters.files.policy import PROFILES
from bot.adapters.github import github_from
from bot.adapters.secrets import secret
from bot.adapters.stores.git import open_store
from bot.cli.publishing import open_first_calendar
from bot.core.errors import BadInput, Problem
from bot.core.notify import PullRequest
from bot.core.policy import Profile

_SETTING = re.compile(rb"^([ \t]*trust_feed[ \t]*=[ \t]*)false", re.MULTILINE | re.IGNORECASE)


def trust_the_feed(root: Path, profiles: Sequence[Profile]) -> None:
    paths = [f"{PROFILES}/{profile.name}.toml" for profile in profiles if not profile.file.trust_feed]
    store = open_store(root, SystemClock(), paths)
    store.refresh()
    for path in paths:
        content, count = _SETTING.subn(rb"\1true", store.read(path) or b"")
        if count != 1:
            raise BadInput(
                Problem(path, 0, "there is no line `trust_feed = false`", "Write `trust_feed = true` in it.")
            )
        store.write(path, content)
    if paths:
        store.commit("Trust the feed's earnings dates, as the owner chose in set-up")


def propose_dates(root: Path, profiles: Sequence[Profile]) -> PullRequest | None:
    """The pull request that is open afterwards. Without the keys for it, the checks say what to do instead."""
    reviewed = [profile for profile in profiles if profile.market.has_earnings and not profile.file.trust_feed]
    if reviewed and secret("FINNHUB_API_KEY") and (forge := github_from()):
        return open_first_calendar(root, forge, reviewed[0].name)
    return None
