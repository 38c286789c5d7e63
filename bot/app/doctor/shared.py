"""Checks of what all profiles share: policy files, git, chat apps, GitHub and the heartbeat. No message is sent."""

from collections.abc import Iterator
from pathlib import Path

from bot.adapters import heartbeat, telegram
from bot.adapters.channels import channels_from
from bot.adapters.clocks import SystemClock
from bot.adapters.files.policy import AS_BRANCHES, GIT_SETTINGS, check_desk
from bot.adapters.github import NAMES as GITHUB_NAMES
from bot.adapters.github import github_from
from bot.adapters.secrets import NOTIFY_URLS, secret
from bot.adapters.stores.folder import FolderStore
from bot.adapters.stores.git import GitStore, open_store
from bot.app.doctor.findings import Diagnosis
from bot.core.errors import NotStored, Rejected
from bot.core.paths import CONTROL_PATH
from bot.core.switch import written_control
from bot.publish.context import PULLS_SETTING


def file_checks(root: Path) -> Iterator[Diagnosis]:
    _, problems = check_desk(root)
    for problem in problems:
        yield Diagnosis("files", "fail", str(problem))
    if not problems:
        yield Diagnosis("files", "ok", "policy/ and control.md have no mistakes.")
    switch = written_control(FolderStore(root)).switch
    if switch == "ACTIVE":
        yield Diagnosis("switch", "ok", "ACTIVE.")
    else:
        remedy = f"When all else passes, write `STATUS: ACTIVE` in {CONTROL_PATH} and push it."
        yield Diagnosis("switch", "warn", f"{switch}, so nothing is bought.", remedy)


def git_checks(root: Path) -> Iterator[Diagnosis]:
    """Checks that this clone can push, since an order is sent only after it has been recorded on git's remote."""
    store = open_store(root, SystemClock(), [])
    if not isinstance(store, GitStore):
        remedy = "Run it on this host only, or push it to a repository, whose lease binds every host."
        yield Diagnosis("push", "warn", "The desk has no git remote.", remedy)
        return
    try:
        store.rehearse_push()
    except NotStored as error:
        remedy = (
            "Give this clone the right to push. In a workflow that is `permissions: contents: write`. If only the ref "
            f'is refused, write `version = 1` and `lease_refs = "{AS_BRANCHES}"` in {GIT_SETTINGS}.'
        )
        yield Diagnosis("push", "fail", f"{error}.", remedy)
    else:
        yield Diagnosis("push", "ok", "A trial lease was pushed and swapped. That does not test main's protection.")


def telegram_checks(_: Path) -> Iterator[Diagnosis]:
    if messenger := telegram.telegram_from(SystemClock()):
        yield Diagnosis("telegram", "ok", f"{messenger.check()}.")
    else:
        yield Diagnosis("telegram", "off", "Telegram is off.", f"Set {' and '.join(telegram.NAMES)} to use it.")


def channel_checks(_: Path) -> Iterator[Diagnosis]:
    if not (channels := channels_from()):
        yield Diagnosis(
            "channels", "off", "No other app gets messages.", f"Set {NOTIFY_URLS} for Discord, Slack or e-mail."
        )
    for channel in channels:
        try:
            yield Diagnosis("channels", "ok", f"{channel.check()}.")
        except Rejected as error:
            yield Diagnosis("channels", "fail", str(error))


def github_checks(_: Path) -> Iterator[Diagnosis]:
    if not (github := github_from()):
        detail = "Plans and incidents are not posted from here. The workflows have their own token."
        yield Diagnosis("github", "off", detail, f"To post from this machine, set {' and '.join(GITHUB_NAMES)}.")
        return
    github.issues()
    match github.actions_may_open_pulls():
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
