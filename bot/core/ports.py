"""How the routines reach the clock, the broker, prices and the disk. Adapters implement these."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import date, datetime
from decimal import Decimal
from typing import Protocol, runtime_checkable

from bot.core.company import Accounts, Filings
from bot.core.errors import Unavailable
from bot.core.market import Bar, Bars, CorporateAction, Headline, LatestTrade, Quote, Reading, Tick
from bot.core.orders import Account, AccountPast, Activity, Asset, Order, OrderRequest, Position, Venue

# Calls a function in a process of its own, with an argument and a limit in seconds. Raises Unavailable.
CallIsolated = Callable[[Callable[[bytes], bytes], bytes, float], bytes]
# Given a module that a strategy imports: why a scheduled run would lack it, and the remedy. None if it would not.
VetImport = Callable[[str], tuple[str, str] | None]
# Given a stage's name and its number of steps, it yields the function to call after each step.
Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]


class Clock(Protocol):
    def now(self) -> datetime:
        """In UTC."""

    def sleep(self, seconds: float) -> None: ...


class Broker(Protocol):
    """Reads raise Unavailable when they fail. Only the gateway calls `submit` and `cancel`."""

    @property
    def venue(self) -> Venue: ...

    def identity(self) -> str:
        """The account's hash. Raises unless this is the paper host and the expected account."""

    def seconds_to_close(self) -> float | None:
        """By the broker's own clock. None while the market is closed."""

    def account(self) -> Account: ...

    def asset(self, symbol: str) -> Asset | None: ...

    def positions(self) -> Mapping[str, Position]: ...

    def open_orders(self) -> Sequence[Order]: ...

    def order(self, symbol: str, client_id: str) -> Order | None: ...

    def order_by_id(self, symbol: str, order_id: str) -> Order | None: ...

    def activities(self, cursor: str) -> Sequence[Activity]:
        """Oldest first, after the activity whose id is `cursor`. Recent ones may be repeated."""

    def history(self) -> AccountPast: ...

    def make_room(self) -> None:
        """Waits, if need be, until the rate limit has room for one whole entry or exit."""

    def submit(self, request: OrderRequest) -> Order:
        """Sent once, never retried. Raises Rejected, or OutcomeUnknown (also when the id is already taken)."""

    def cancel(self, order: Order) -> None:
        """Only a request: the order is cancelled once a read shows it final. Raises Rejected or OutcomeUnknown."""


class Feed(Protocol):
    """Evidence and prices as known at the clock's time. A call that fails raises Unavailable, with the reason.

    A feed that subclasses this need not implement the evidence that it lacks.
    """

    name: str

    def bars(self, symbols: Collection[str], since: date = date.max) -> Mapping[str, Bars]:
        """Unadjusted bars of at least 315 trading days, and back to `since`. A symbol with none is left out.

        Under a simulated clock they run into the future, so only `research.screen` and `closes_before` read them.
        """

    def day_bars(self, symbols: Collection[str], day: date) -> Mapping[str, Bar]:
        """The bars of a session that has closed."""

    def quote(self, symbol: str) -> Quote | None: ...

    def actions(self, symbols: Collection[str], first: date, last: date) -> Sequence[CorporateAction]:
        """Splits, dividends and reorganizations by ex-date, both ends included, oldest first."""

    def headlines(self, symbol: str) -> Sequence[Headline]:
        """The last week's, newest first."""

    def latest_trade(self, symbol: str) -> LatestTrade | None:
        return None

    def fundamentals(self, symbol: str, day: date | None = None) -> Accounts:
        """From what was filed before `day`, by default today. Raises NotFiled if there is no such filing."""
        raise Unavailable(f"the {self.name} has no fundamentals")

    def results_days(self, symbol: str, day: date) -> list[date]:
        """The recent days before `day` on which the company filed its results. Raises NotFiled."""
        raise Unavailable(f"the {self.name} has no filings")

    def filings(self, symbol: str) -> Filings:
        """The recent 8-Ks and insiders' trades."""
        raise Unavailable(f"the {self.name} has no filings")

    def prefetch_yields(self) -> None:
        """Starts to fetch what `yields` will be asked for, where that is slow."""
        return

    def yields(self) -> Reading:
        raise Unavailable(f"the {self.name} has no yields")

    def sentiment(self, symbol: str) -> Reading:
        raise Unavailable(f"the {self.name} has no social posts")

    def earnings_date(self, symbol: str) -> date | None:
        """The next date, by a source that is not trusted: it can only tighten the rule."""
        return None


@runtime_checkable
class ConsolidatedQuotes(Protocol):
    """A feed whose own quotes come from one venue of many."""

    def consolidated_quote(self, symbol: str) -> Quote | None:
        """The last trade, dated by it and widened by the whole market's recent spread. Raises Unavailable."""


class EarningsFeed(Protocol):
    """Proposes dates for the owner's calendar."""

    def reports(self, symbol: str, today: date) -> tuple[date | None, date | None]:
        """The days of the last report and of the next, where it knows them. Raises Unavailable."""

    def source(self, symbol: str) -> str:
        """An HTTPS address, with no key in it."""


class Tape(Protocol):
    """The prices on which the local broker fills orders."""

    def price(self, symbol: str) -> Decimal | None:
        """The last trade."""

    def quote(self, symbol: str) -> Quote | None: ...

    def ticks(self, symbols: Collection[str], since: datetime, until: datetime) -> Sequence[Tick]:
        """What happened in market hours after `since` and up to `until`, oldest first."""


class Store(Protocol):
    """A desk's files, by paths such as `memory/control.md`. The defaults suit a store with no remote."""

    def read(self, path: str) -> bytes | None: ...

    def names(self, folder: str) -> list[str]:
        """The files directly in a folder, sorted."""
        return [file for file in self.files_under(folder) if "/" not in file]

    def files_under(self, folder: str) -> list[str]:
        """The files at any depth in a folder, by their paths from it, sorted."""

    def write(self, path: str, content: bytes) -> None:
        """All or nothing, as is `append`."""

    def append(self, path: str, content: bytes) -> None:
        # Rewriting a small file costs little, and a crash can never leave half a line.
        self.write(path, (self.read(path) or b"") + content)

    def delete(self, path: str) -> None: ...

    def refresh(self) -> None:
        """Takes in what others have committed, and keeps our own writes. Raises NotStored."""
        return

    def commit(self, message: str) -> None:
        """Makes the writes so far durable, if the lease is still ours. Raises NotStored or LeaseLost."""
        return

    def commit_and_release(self, message: str) -> None:
        """The last commit under a lease, which saves a push by giving the lease up with it."""
        self.commit(message)

    def make_room(self) -> None:
        """Waits, if need be, until the remote's rate limit has room for a buy. Never called ahead of a sale."""
        return

    def events_stored(self) -> int:
        """How long the ledger was when last stored under the present lease, whatever became of it. 0 if unknown."""
        return 0

    def lease(self, name: str) -> AbstractContextManager[None]:
        """One holder at a time, who starts from fresh files. Raises LeaseBusy."""

    def check_lease(self) -> None:
        """Raises LeaseLost when the lease has run out. Needs no network."""
        return

    def keep_lease(self) -> None:
        """Call during long work. Renews the lease if that is due, and leaves a failure for `check_lease` to tell."""
        return


class SharedStore(Store, Protocol):
    """A store whose lease can outlive the step that took it."""

    def hold(self, name: str, minutes: float, wait_s: float) -> None:
        """Raises LeaseBusy."""

    def holds(self, name: str) -> bool: ...

    def resume(self, name: str) -> AbstractContextManager[None]:
        """Carries on under a held lease, and releases it. Raises LeaseLost."""
