"""Writes a profile's figures to score.json, and checks that they follow from the ledger, with no key or network."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from bot.analytics.ownership import Divided, divide
from bot.analytics.performance import Performance, measure_desk
from bot.core import events as e
from bot.core.errors import Problem
from bot.core.money import cents
from bot.core.paths import profile_path
from bot.core.ports import Store
from bot.core.stored import indented, read_stored
from bot.ledger.book import Book
from bot.ledger.chain import RESTORE
from bot.ledger.history import History, Replayed
from bot.ledger.replay import apply

VERSION = 2  # Version 1 counted the owner's shares, and the jump of a split that was found late, in the results.
TOLERANCE = 1e-9  # Another processor may add floats in another order.


class Published(Struct, frozen=True, forbid_unknown_fields=True):
    """score.json: the figures as they stood at one event of the ledger."""

    v: int
    seq: int
    ledger_sha256: str
    sectors: dict[str, str]  # The traded symbols' sectors are kept here, since instruments.csv may change.
    performance: Performance


def published_path(profile: str) -> str:
    return profile_path(profile, "score.json")


def publish(store: Store, profile: str, entries: Sequence[e.Entry], head: str, sectors: Mapping[str, str]) -> None:
    """Writes score.json. `entries` are the whole ledger, and `head` is the hash of its last entry."""
    events, earlier = [entry.event for entry in entries], read_published(store, profile)
    known = {**(earlier.sectors if earlier else {}), **sectors}
    if performance := measure_desk(divide(entries), known):
        traded = {event.symbol for event in events if isinstance(event, e.Filled | e.PositionClosed)}
        used = {symbol: known[symbol] for symbol in sorted(known.keys() & traded)}
        store.write(published_path(profile), indented(Published(VERSION, entries[-1].seq, head, used, performance)))


def read_published(store: Store, profile: str) -> Published | None:
    content = store.read(path := published_path(profile))
    return None if content is None else read_stored(Published, VERSION, content, path)


def audit(store: Store, profile: str, replayed: Replayed) -> list[Problem]:
    """Finds edits that `History.whole` cannot see, because the hash chain was recomputed after them."""
    history = History(store, profile)
    problems = list(_contradictions(history, replayed))[:1]  # Later contradictions follow from the first.
    if not (published := read_published(store, profile)):
        return problems
    path, entries = published_path(profile), list(replayed.entries())[: published.seq]
    if _hash_at(history, replayed, published.seq) != published.ledger_sha256:
        cause = f"event {published.seq} is not the one that the figures were published at, so history was rewritten"
        problems.append(Problem(path, 0, cause, RESTORE))
    recomputed = msgspec.to_builtins(
        measure_desk(Divided(entries) if published.v == 1 else divide(entries), published.sectors)
    )
    for name, theirs, ours in _differences("", msgspec.to_builtins(published.performance), recomputed):
        problems.append(Problem(path, 0, f"{name} is published as {theirs}, but the ledger gives {ours}", RESTORE))
    return problems


def _contradictions(history: History, replayed: Replayed) -> Iterator[Problem]:
    """Yields each recorded daily close or trade result that differs from what the fills before it add up to."""
    book = Book()
    for month, entries in replayed.months.items():
        for line, entry in enumerate(entries, 1):
            event, cause = entry.event, ""
            if type(event) is e.DayClosed:
                cash, held = book.at_close_of(event.day)
                equity = cents(sum((qty * event.prices.get(symbol, 0) for symbol, qty in held.items()), cash))
                if (cash, equity, held.keys()) != (event.cash, event.equity, event.prices.keys()):
                    cause = f"the close states equity of {event.equity}, but the events add up to {equity}"
            elif type(event) is e.PositionClosed and event != book.just_closed:
                cause = f"the result of {event.symbol} is not what its fills add up to"
            if cause:
                yield Problem(history.month_path(month), line, cause, RESTORE)
            apply(book, entry)


def _hash_at(history: History, replayed: Replayed, seq: int) -> str | None:
    for month, entries in replayed.months.items():
        if entries and entries[0].seq <= seq <= entries[-1].seq:
            lines = (history.store.read(history.month_path(month)) or b"").splitlines()
            return msgspec.json.decode(
                [line for line in lines if line.strip()][seq - entries[0].seq], type=_HashedLine
            ).hash
    return None


class _HashedLine(Struct):
    hash: str


def _differences(name: str, theirs: Any, ours: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in theirs:
            yield from _differences(f"{name}.{key}".lstrip("."), theirs[key], ours[key])
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for index, pair in enumerate(zip(theirs, ours, strict=True)):
            yield from _differences(f"{name}.{index}", *pair)
    elif isinstance(theirs, float) and isinstance(ours, float):
        if not math.isclose(theirs, ours, rel_tol=TOLERANCE, abs_tol=TOLERANCE):
            yield name, theirs, ours
    elif theirs != ours:
        yield name or "the whole", str(theirs)[:80], str(ours)[:80]
