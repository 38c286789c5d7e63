"""The commit that the bot has shown on a pull request. `/approve` merges that one, or none."""

import re
from datetime import datetime

from bot.core.outreach import Forge

KEY = "check"
_OFFER = "Comment `/approve` to merge commit `{}`, or `/reject` to close this."
_OFFERED = re.compile(re.escape(_OFFER).replace(r"\{\}", "([0-9a-f]{40,64})"))


def show(forge: Forge, number: int, text: str, commit: str | None) -> None:
    """One comment, kept up to date. Without a commit, it offers nothing to approve."""
    forge.comment(number, KEY, f"{text}\n\n{_OFFER.format(commit)}" if commit else text)


def shown_at(forge: Forge, number: int, moment: datetime) -> str | None:
    """Only the last line of the bot's own comment counts, and only if it stood there before that moment."""
    comment = forge.own_comment(number, KEY)
    if comment is None or comment.updated_at > moment:
        return None
    return found[1] if (found := _OFFERED.fullmatch(comment.body.rpartition("\n")[2])) else None
