"""Whether the desk can reach its owner: Telegram, GitHub and the outside heartbeat. Nothing is sent."""

from collections.abc import Iterator
from pathlib import Path

from bot.adapters import github, heartbeat, telegram
from bot.adapters.clocks import SystemClock
from bot.adapters.secrets import secret
from bot.cli.doctor.findings import Diagnosis
from bot.publish.post import PULLS_SETTING


def telegram_checks(_: Path) -> Iterator[Diagnosis]:
    if messenger := telegram.telegram_from(SystemClock()):
        yield Diagnosis("telegram", "ok", f"{messenger.check()}.")
    else:
        yield Diagnosis("telegram", "off", "Alerts are off.", f"Set {' and '.join(telegram.NAMES)} to get them.")


def github_checks(_: Path) -> Iterator[Diagnosis]:
    if not (forge := github.github_from()):
        detail = "Plans and incidents are not posted from here. The workflows have their own token."
        yield Diagnosis("github", "off", detail, f"To post from this machine, set {' and '.join(github.NAMES)}.")
        return
    forge.tickets()
    match forge.actions_may_open_pulls():
        case True:
            yield Diagnosis("github", "ok", "The token works, and Actions may open pull requests.")
        case False:
            yield Diagnosis("github", "warn", "Actions may not open pull requests for plans or dates.", PULLS_SETTING)
        case None:
            yield Diagnosis("github", "ok", "The token works. It cannot see whether Actions may open pull requests.")


def heartbeat_checks(_: Path) -> Iterator[Diagnosis]:
    if not (url := secret(heartbeat.NAME)):
        remedy = f"Set {heartbeat.NAME} to a cron monitor's address."
        yield Diagnosis("heartbeat", "off", "Nobody will notice if no run comes at all.", remedy)
    elif url.lower().startswith("https://"):
        yield Diagnosis("heartbeat", "ok", "Each good run will call the monitor.")
    else:
        yield Diagnosis("heartbeat", "fail", f"{heartbeat.NAME} does not start with https://.", "Paste it again.")
