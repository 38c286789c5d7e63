"""A new desk's set-up: the secrets that it can use, and its first earnings dates."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from bot.adapters.clocks import SystemClock
from bot.adapters.files.policy import PROFILES, load_profiles
from bot.adapters.github import github_from
from bot.adapters.llm.providers import PROVIDERS
from bot.adapters.secrets import PLAIN_NAMES_PROFILE, alpaca_names, binance_names, secret
from bot.adapters.stores.git import open_store
from bot.adapters.stores.git_objects import Repository
from bot.app.desks import open_profile
from bot.app.doctor import examine_desk, waits_for_keys
from bot.app.doctor.findings import Diagnosis
from bot.app.profiles import find_profile
from bot.app.publishing import open_first_calendar
from bot.core.errors import BadInput, BullpenError, Problem
from bot.core.market import CRYPTO
from bot.core.notify import PullRequest
from bot.core.paths import CONTROL_PATH
from bot.core.policy import YAHOO, Profile

BEFORE_PUBLISHING = (
    "Alpaca and Finnhub forbid redistributing their data. A public repository or a Pages site shows prices, headlines "
    "and earnings dates that came from them, so keep the repository private and Pages off unless their terms allow it."
)
_ALPACA = ("its key", "its secret, shown once with the key", "its number, which starts with PA")
_ON_GITHUB = re.compile(r"github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$")
_SETTING = re.compile(rb"^([ \t]*trust_feed[ \t]*=[ \t]*)false", re.MULTILINE | re.IGNORECASE)


class Key(Struct, frozen=True):
    name: str
    needed: bool
    about: str


class SetupOutcome(Struct, frozen=True):
    sections: dict[str, list[Diagnosis]]
    pull: PullRequest | None
    steps: list[str]
    failed: bool


def keys_of(profiles: Sequence[Profile]) -> list[Key]:
    keys: dict[str, Key] = {}
    for profile in profiles:
        keys |= {key.name: key for key in _own_keys(profile)}
    if any(profile.needs_earnings_dates for profile in profiles):
        about = "Earnings dates, from finnhub.io. Without it you enter them yourself."
        keys["FINNHUB_API_KEY"] = Key("FINNHUB_API_KEY", False, about)
    shared = [
        Key("TELEGRAM_BOT_TOKEN", False, "Alerts. Telegram's BotFather makes a bot and gives its token."),
        Key("TELEGRAM_CHAT_ID", False, "The chat that gets the alerts."),
        Key("NOTIFY_URLS", False, "Alerts on Discord, Slack, e-mail and more: Apprise addresses, with spaces between."),
        Key("SEC_USER_AGENT", False, "Company filings. The SEC asks for your name and e-mail address."),
        Key("HEARTBEAT_URL", False, "A cron monitor's address, so that you hear when nothing runs at all."),
    ]
    return [*keys.values(), *shared]


def _own_keys(profile: Profile) -> list[Key]:
    owner = PLAIN_NAMES_PROFILE if profile.file.broker == "local" or profile.market is CRYPTO else profile.name
    keys = [
        Key(name, owner == PLAIN_NAMES_PROFILE, f"The Alpaca paper account of {owner}: {part}.")
        for name, part in zip(alpaca_names(owner), _ALPACA, strict=True)
        if profile.file.prices != YAHOO
    ]
    if profile.market is CRYPTO and profile.file.broker != "local":
        needed, about = profile.file.broker == "binance", "An HMAC key from testnet.binance.vision, to trade there."
        keys = [*([] if needed else keys), *(Key(name, needed, about) for name in binance_names(profile.name))]
    if profile.agents.provider == "auto":
        about = "The models, from console.groq.com. Without it an offline heuristic does the research."
        keys.append(Key(PROVIDERS["groq"].key_name, False, about))
    elif (provider := PROVIDERS.get(profile.agents.provider)) and provider.key_name:
        keys.append(Key(provider.key_name, True, f"The models of {profile.agents.provider}."))
    return keys


def reviewing_dates(profiles: Sequence[Profile]) -> list[Profile]:
    """The profiles that need earnings dates, and trust only dates that the owner has reviewed and merged."""
    return [profile for profile in profiles if profile.needs_earnings_dates and not profile.file.trust_feed]


def trust_the_feed(root: Path, profiles: Sequence[Profile]) -> None:
    paths = [f"{PROFILES}/{profile.name}.toml" for profile in reviewing_dates(profiles)]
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
    """Opens a pull request with the first earnings dates. None if none is needed, or a key for it is missing."""
    if (reviewed := reviewing_dates(profiles)) and secret("FINNHUB_API_KEY") and (github := github_from()):
        return open_first_calendar(root, github, reviewed[0].name)
    return None


def finish_setup(root: Path, profile: str | None) -> SetupOutcome:
    """Opens the pull request of earnings dates, runs every check, and lists what is left to do."""
    running = [
        each
        for each in profiles_to_set_up(root, profile)
        if not waits_for_keys(open_profile(root, each.name, fetch=False))
    ]
    pull, trouble = None, []
    try:
        pull = propose_dates(root, running)
    except BullpenError as error:
        trouble = [Diagnosis("calendar", "fail", str(error))]
    sections = examine_desk(root, profile, needs_keys=False)
    next(iter(sections.values())).extend(trouble)
    findings = [each for section in sections.values() for each in section]
    # Missing earnings dates do not fail the set-up while the pull request that adds them is open.
    failures = [each for each in findings if each.state == "fail" and not (pull and each.check == "earnings")]
    steps = _steps(findings, failures, pull) if running else ["Nothing. To run this profile, add its secrets."]
    return SetupOutcome(sections, pull, steps, bool(failures))


def profiles_to_set_up(root: Path, name: str | None) -> list[Profile]:
    profiles = [find_profile(root, name)] if name else [p for p in load_profiles(root).values() if p.file.enabled]
    return sorted(profiles, key=lambda profile: profile.file.delay_min)


def _steps(findings: list[Diagnosis], failures: list[Diagnosis], pull: PullRequest | None) -> list[str]:
    steps = [f"{each.detail} {each.remedy}".strip() for each in failures]
    steps += ["Run the set-up again."] if failures else []
    steps += [f"Read the proposed earnings dates, and merge them: {pull.url}"] if pull else []
    if not any(each.check == "switch" and each.state == "ok" for each in findings):
        steps.append(f"Last, change the line in {CONTROL_PATH} to STATUS: ACTIVE, on the default branch.")
    return steps or ["Nothing. The desk is ACTIVE."]


def find_repository(root: Path) -> None:
    """Sets GITHUB_REPOSITORY from the clone's remote, unless it is set."""
    if not secret("GITHUB_REPOSITORY"):
        url = Repository(root).text("config", "remote.origin.url", ok=1) if (root / ".git").exists() else ""
        if not (found := _ON_GITHUB.search(url)):
            raise BadInput("This desk is not on GitHub yet. Push it to a new repository, then run this again.")
        os.environ["GITHUB_REPOSITORY"] = found[1]
