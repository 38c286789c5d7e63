"""The commit that the bot has shown on a pull request. `/approve` merges that one, or none."""

import re
from datetime import datetime

from bot.core.outreach import Forge

KEY = "check"
_OFFER = "Comment `/approve` to merge commit `{}`, or `/reject` to close this."
_REJECTION = "Rejected by `{}`."
_OFFERED = re.compile(re.escape(_OFFER).replace(r"\{\}", "([0-9a-f]{40,64})"))
_REJECTED = re.compile(re.escape(_REJECTION).replace(r"\{\}", r"([\w-]+)"))


def show(forge: Forge, number: int, text: str, commit: str | None) -> None:
    """One comment, kept up to date. Without a commit, it offers nothing to approve."""
    forge.comment(number, KEY, f"{text}\n\n{_OFFER.format(commit)}" if commit else text)


def shown_at(forge: Forge, number: int, moment: datetime) -> str | None:
    """Only the last line of the bot's own comment counts, and only if it stood there before that moment."""
    comment = forge.own_comment(number, KEY)
    if comment is None or comment.updated_at > moment:
        return None
    return found[1] if (found := _OFFERED.fullmatch(comment.body.rpartition("\n")[2])) else None


def withdraw(forge: Forge, number: int, login: str) -> None:
    """Puts who rejected it in the offer's place, since the forge will say only that the bot closed it."""
    if comment := forge.own_comment(number, KEY):
        _marker, *lines = comment.body.split("\n")
        kept = lines[:-1] if lines and _OFFERED.fullmatch(lines[-1]) else [*lines, ""]
        forge.comment(number, KEY, "\n".join([*kept, _REJECTION.format(login)]))


def rejected_by(forge: Forge, number: int) -> str | None:
    comment = forge.own_comment(number, KEY)
    return found[1] if comment and (found := _REJECTED.fullmatch(comment.body.rpartition("\n")[2])) else None
