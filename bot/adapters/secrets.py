"""Secrets come from the environment, have no defaults, and are taken out of any text that leaves the process."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from urllib.parse import quote

from bot.core.errors import BullpenError

ALPACA_PAPER_URL = "https://paper-api.alpaca.markets"
PLAIN_NAMES_PROFILE = "cautious"
REDACTED = "[redacted]"
NOTIFY_URLS = "NOTIFY_URLS"

_ALPACA_NAMES = ("ALPACA_API_KEY_ID", "ALPACA_API_SECRET_KEY", "ALPACA_EXPECTED_ACCOUNT_ID")
_URL_NAMES = ("ALPACA_BASE_URL", "APCA_API_BASE_URL")
# Secret variables are recognized by how their names end, so that a new provider's or profile's is redacted too.
_SECRET_ENDINGS = (
    "_API_KEY",
    "_KEY_ID",
    "_SECRET_KEY",
    "_ACCESS_KEY",
    "_SECRET",
    "_TOKEN",
    "_PASSWORD",
    "_ACCOUNT_ID",
    "_CHAT_ID",
    "HEARTBEAT_URL",
    "SEC_USER_AGENT",
)
# A shorter value is a placeholder rather than a secret, and redacting it would only garble the text.
_SHORTEST_SECRET = 6


class BadSecrets(BullpenError):
    """A secret is missing or malformed, or points to the wrong account or host."""


@dataclass(frozen=True, repr=False)
class AlpacaKeys:
    key_id: str
    secret_key: str
    expected_account: str  # The account's id, or its PA number.

    @property
    def headers(self) -> dict[str, str]:
        return {"APCA-API-KEY-ID": self.key_id, "APCA-API-SECRET-KEY": self.secret_key}


def secret(name: str, env: Mapping[str, str] = os.environ) -> str | None:
    """The variable's value, or None if it is unset or blank. A workflow passes a missing secret as an empty string."""
    return env.get(name, "").strip() or None


def require(names: Iterable[str], env: Mapping[str, str] = os.environ) -> list[str]:
    """The named secrets' values, in order. Raises BadSecrets, which names every one that is missing."""
    values = {name: secret(name, env) or "" for name in names}
    if missing := [name for name, value in values.items() if not value]:
        raise BadSecrets(
            f"Missing or empty: {', '.join(missing)}. Set each as a repository secret, or export it in your shell."
        )
    if garbled := [name for name, value in values.items() if not re.fullmatch(r"[!-~]+", value)]:
        raise BadSecrets(f"A space, line break or stray character is inside {', '.join(garbled)}. Paste it again.")
    return list(values.values())


def notify_urls(env: Mapping[str, str] = os.environ) -> list[str]:
    """The addresses in NOTIFY_URLS. One may contain a comma or space, so the list is split only before `scheme://`."""
    listed = (secret(NOTIFY_URLS, env) or "").strip(",;")
    return [url.strip("\"'") for url in re.split(r"[\s,;]+(?=[\"']?\w+://)", listed) if url]


def profile_prefix(profile: str) -> str:
    return "" if profile == PLAIN_NAMES_PROFILE else re.sub(r"\W", "_", profile).upper() + "_"


def alpaca_names(profile: str) -> list[str]:
    return [profile_prefix(profile) + name for name in _ALPACA_NAMES]


def binance_names(profile: str) -> list[str]:
    return [profile_prefix(profile) + name for name in ("BINANCE_TESTNET_API_KEY", "BINANCE_TESTNET_SECRET_KEY")]


def has_alpaca_keys(profile: str, env: Mapping[str, str] = os.environ) -> bool:
    """Whether any of the three Alpaca secrets is set, so that a partial set-up fails instead of trading locally."""
    return any(secret(name, env) for name in alpaca_names(profile))


def alpaca_keys(profile: str, env: Mapping[str, str] = os.environ) -> AlpacaKeys:
    """The profile's keys. Raises BadSecrets if one is missing or shared, or if a non-paper host is configured."""
    _refuse_other_hosts(profile, env)
    keys = AlpacaKeys(*require(alpaca_names(profile), env))
    for ending in ("ALPACA_API_KEY_ID", "ALPACA_EXPECTED_ACCOUNT_ID"):
        refuse_shared(profile, ending, "Open another paper account at Alpaca for one of them.", env)
    return keys


def refuse_shared(profile: str, ending: str, remedy: str, env: Mapping[str, str]) -> None:
    """Raises BadSecrets if another profile's secret with this ending has the same value."""
    own = profile_prefix(profile) + ending
    for name in env:
        if name != own and name.endswith(ending) and env[name].strip().lower() == env[own].strip().lower():
            raise BadSecrets(f"{own} and {name} are the same, so two profiles would trade one account. {remedy}")


def data_keys() -> AlpacaKeys:
    """Alpaca keys for reading prices only, which needs no account number. Raises BadSecrets."""
    key_id, secret_key = require(alpaca_names(PLAIN_NAMES_PROFILE)[:2])
    return AlpacaKeys(key_id, secret_key, expected_account="")


def _refuse_other_hosts(profile: str, env: Mapping[str, str]) -> None:
    for name in (prefix + name for prefix in ("", profile_prefix(profile)) for name in _URL_NAMES):
        url = secret(name, env)
        if url and url.lower().rstrip("/").removesuffix("/v2") != ALPACA_PAPER_URL:
            raise BadSecrets(f"{name} is not {ALPACA_PAPER_URL}, and Bullpen trades on paper only. Unset it.")


def redact(text: str, env: Mapping[str, str] = os.environ) -> str:
    """The text without the value of any secret variable, whether plain or percent-encoded."""
    values = {env[name].strip() for name in env if name.endswith(_SECRET_ENDINGS)} | {*notify_urls(env)}
    forms = {form for value in values if len(value) >= _SHORTEST_SECRET for form in (value, quote(value, safe=""))}
    # The longest secret is replaced first, or one that contains another would be left half visible.
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, REDACTED)
    return text


def excerpt(text: str, most: int = 300) -> str:
    """Shortens a service's message to one line. It is redacted first, since cutting could leave half a secret."""
    return " ".join(redact(text).split())[:most]
