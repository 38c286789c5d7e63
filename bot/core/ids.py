"""Client order ids. The same intent gives the same id on any host, so a repeat finds the first order.

An id holds nothing of the quantity, the prose or the run, and fits the strictest venue: 36 letters, digits, - and _.
"""

import hashlib
import re
from datetime import date
from functools import lru_cache

from bot.core.orders import Purpose

_LETTERS: dict[Purpose, str] = {
    "entry": "b",
    "stop": "s",
    "planned": "p",
    "invalidated": "i",
    "take_profit": "t",
    "loss_cut": "l",
    "containment": "c",
    "requested": "r",
    "probe": "q",
}
_PURPOSES = {letter: purpose for purpose, letter in _LETTERS.items()}
_ID = re.compile(r"bp(?P<account>[0-9a-f]{8})-(\d{6}-)?.+-(?P<letter>[a-z])(?P<count>\d+)")


def account_hash(venue: str, account_id: str) -> str:
    return hashlib.sha256(f"{venue}:{account_id}".encode()).hexdigest()[:8]


def account_lease(account: str) -> str:
    return f"account-{account}"


@lru_cache(maxsize=2**14)
def entry_id(account: str, day: date, symbol: str, attempt: int) -> str:
    return f"bp{account}-{day.isoformat()[2:].replace('-', '')}-{symbol.replace('.', '_')}-b{attempt}"


def counted_id(account: str, symbol: str, purpose: Purpose, count: int) -> str:
    return f"bp{account}-{symbol.replace('.', '_')}-{_LETTERS[purpose]}{count}"


@lru_cache(maxsize=2**14)  # An id is read several times as its order is booked, and a comparison's variants share ids.
def read_id(account: str, client_id: str) -> tuple[Purpose, int] | None:
    """The purpose and count in one of this account's ids, or None for an order that is not ours."""
    match = _ID.fullmatch(client_id)
    if match and match["account"] == account and match["letter"] in _PURPOSES:
        return _PURPOSES[match["letter"]], int(match["count"])
    return None
