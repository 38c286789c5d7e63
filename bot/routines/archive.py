"""Keeps each account's records apart. When the keys lead to another account, the old records move to an archive.

head.json is copied last and marks a copy as complete, and a ledger stays readable while it is copied or removed. So the
next run can finish an interrupted move, whichever account that run has.
"""

from contextlib import suppress

import msgspec

from bot.core.errors import BadInput, BullpenError
from bot.core.events import AccountOpened
from bot.core.paths import profile_path
from bot.core.ports import Store
from bot.ledger.chain import Head
from bot.ledger.history import History
from bot.ledger.ledger import Ledger

_HEAD = "ledger/head.json"
_NO_HEAD = msgspec.json.encode(Head()) + b"\n"


def archived(profile: str, account: str) -> str:
    """The place of an account's records under `memory/`."""
    return f"{profile}/archive/{account}"


def archived_accounts(store: Store, profile: str) -> list[str]:
    files = store.files_under(profile_path(archived(profile, "")).rstrip("/"))
    return [account for account, _, rest in (file.partition("/") for file in files) if rest == _HEAD]


def switch_account(account: str, profile: str, store: Store, ledger: Ledger) -> str | None:
    """Swaps this account's records into the profile's folder. Returns a message for the owner if anything moved."""
    home, old = profile_path(profile), ledger.book.opening
    news = []
    if not old or old.account != account:
        _refuse_anothers(account, profile, store)
    if old and old.account != account:
        news.append(_farewell(profile, old, list(ledger.book.holdings)))
        _put_away(store, home, profile_path(archived(profile, old.account)))
    shelf = profile_path(archived(profile, account))
    if store.read(f"{shelf}/{_HEAD}"):
        news.append("This account was traded here before, so its ledger is back from the archive.")
        _bring_back(store, home, shelf)
    elif news:
        news.append("A new ledger starts here.")
    if not news:
        return None
    ledger.catch_up()
    return " ".join(news)


def _refuse_anothers(account: str, profile: str, store: Store) -> None:
    """Raises if another profile's ledger belongs to this account. A job cannot see other profiles' keys to compare."""
    for other in {name.lower().removesuffix(".toml") for name in store.names("policy/profiles")} - {profile}:
        with suppress(BadInput):  # A damaged ledger stops only its own profile.
            if (opening := History(store, other).recent().book.opening) and opening.account == account:
                raise BullpenError(
                    f"The keys of {profile} lead to the account that {other} trades, and two profiles never share one. "
                    f"Give {profile} another paper account. To hand this one over, first remove the profile {other}."
                )


def _farewell(profile: str, old: AccountOpened, held: list[str]) -> str:
    left = f" It last held {', '.join(held)}, which this profile no longer watches." if held else ""
    return (
        f"The account is not the one on {old.venue} that {profile} has traded since {old.day}. "
        f"That one's records are now in memory/{archived(profile, old.account)}.{left}"
    )


def _put_away(store: Store, home: str, shelf: str) -> None:
    files = [file for file in store.files_under(home) if not file.startswith("archive/")]
    if not store.read(f"{shelf}/{_HEAD}"):
        _copy(store, files, home, shelf)
    store.write(f"{home}/{_HEAD}", _NO_HEAD)
    # The ledger is deleted last, newest month first, since its first line tells the next run to finish this move.
    for file in sorted(files, key=lambda file: (file != _HEAD, not file.endswith(".jsonl"), file), reverse=True):
        store.delete(f"{home}/{file}")


def _bring_back(store: Store, home: str, shelf: str) -> None:
    files = store.files_under(shelf)
    store.write(f"{home}/{_HEAD}", _NO_HEAD)
    _copy(store, files, shelf, home)
    for file in sorted(files, key=lambda file: file != _HEAD):
        store.delete(f"{shelf}/{file}")


def _copy(store: Store, files: list[str], source: str, target: str) -> None:
    for file in sorted(files, key=lambda file: file == _HEAD):
        store.write(f"{target}/{file}", store.read(f"{source}/{file}") or b"")
