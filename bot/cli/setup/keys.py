"""The secrets that a desk can use, what each is for, and where to get it."""

from collections.abc import Iterable

from msgspec import Struct

from bot.adapters.llm.providers import PROVIDERS
from bot.adapters.secrets import PLAIN_NAMES_PROFILE, alpaca_names, binance_names
from bot.core.market import CRYPTO
from bot.core.policy import Profile

_ALPACA = ("its key", "its secret, shown once with the key", "its number, which starts with PA")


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
