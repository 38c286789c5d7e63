"""A new desk's set-up: the secrets that it can use, and its first earnings dates."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from bot.adapters.clocks import SystemClock
from bot.adapters.files.policy import PROFILES
from bot.adapters.github import github_from
from bot.adapters.llm.providers import PROVIDERS
from bot.adapters.secrets import PLAIN_NAMES_PROFILE, alpaca_names, binance_names, secret
from bot.adapters.stores.git import open_store
from bot.app.publishing import open_first_calendar
from bot.core.errors import BadInput, Problem
from bot.core.market import CRYPTO
from bot.core.notify import PullRequest
from bot.core.policy import Profile

_ALPACA = ("its key", "its secret, shown once with the key", "its number, which starts with PA")
_SETTING = re.compile(rb"^([ \t]*trust_feed[ \t]*=[ \t]*)false", re.MULTILINE | re.IGNORECASE)


class Key(Struct, frozen=True):
    name: str
    needed: bool
    about: str


def keys_of(profiles: Iterable[Profile]) -> list[Key]:
    keys: dict[str, Key] = {}
    for profile in profiles:
        keys |= {key.name: key for key in _own_keys(profile)}
    shared = [
        Key("FINNHUB_API_KEY", False, "Earnings dates, from finnhub.io. Without it you enter them yourself."),
        Key("TELEGRAM_BOT_TOKEN", False, "Alerts. Telegram's BotFather makes a bot and gives its token."),
        Key("TELEGRAM_CHAT_ID", False, "The chat that gets the alerts."),
        Key("SEC_USER_AGENT", False, "Company filings. The SEC asks for your name and e-mail address."),
        Key("HEARTBEAT_URL", False, "A cron monitor's address, so that you hear when nothing runs at all."),
    ]
    return [*keys.values(), *shared]


def _own_keys(profile: Profile) -> list[Key]:
    owner = PLAIN_NAMES_PROFILE if profile.file.broker == "local" or profile.market is CRYPTO else profile.name
    keys = [
        Key(name, owner == PLAIN_NAMES_PROFILE, f"The Alpaca paper account of {owner}: {part}.")
        for name, part in zip(alpaca_names(owner), _ALPACA, strict=True)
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
    if reviewed and secret("FINNHUB_API_KEY") and (github := github_from()):
        return open_first_calendar(root, github, reviewed[0].name)
    return None
