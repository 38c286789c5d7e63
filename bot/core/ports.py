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
# Given a module that a strategy imports, returns why a scheduled run would lack it and the remedy, or None if it is
# fine.
VetImport = Callable[[str], tuple[str, str] | None]
# Given a stage's name and its number of steps, it yields the function to call after each step.
Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]


class Clock(Protocol):
    def now(self) -> datetime:
        """Returns the present time in UTC."""

    def sleep(self, seconds: float) -> None: ...


class Broker(Protocol):
    """Reads raise Unavailable when they fail. Only the gateway calls `submit` and `cancel`."""

    @property
    def venue(self) -> Venue: ...

    def identity(self) -> str:
        """Returns a hash of the account's id. Raises unless this is the paper host and the expected account."""

    def seconds_to_close(self) -> float | None:
        """Returns the seconds until the close by the broker's clock, or None while the market is closed."""

    def account(self) -> Account: ...

    def asset(self, symbol: str) -> Asset | None: ...

    def positions(self) -> Mapping[str, Position]: ...

    def open_orders(self) -> Sequence[Order]: ...

    def order(self, symbol: str, client_id: str) -> Order | None: ...

    def order_by_id(self, symbol: str, order_id: str) -> Order | None: ...

    def activities(self, cursor: str) -> Sequence[Activity]:
        """Returns the activities after the one whose id is `cursor`, oldest first. Recent ones may be repeated."""

    def history(self) -> AccountPast: ...

    def make_room(self) -> None:
        """Waits, if need be, until the rate limit has room for one whole entry or exit."""

    def submit(self, request: OrderRequest) -> Order:
        """Sends the order once, never retrying. Raises Rejected, or OutcomeUnknown (also if its id is taken)."""

    def cancel(self, order: Order) -> None:
        """Asks to cancel the order, which is certain only once a read shows it. Raises Rejected or OutcomeUnknown."""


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
        """Returns the symbol's headlines of the last week, newest first."""

    def latest_trade(self, symbol: str) -> LatestTrade | None:
        return None

    def fundamentals(self, symbol: str, day: date | None = None) -> Accounts:
        """Returns the accounts as filed before `day`, by default today. Raises NotFiled if there are none."""
        raise Unavailable(f"the {self.name} has no fundamentals")

    def results_days(self, symbol: str, day: date) -> list[date]:
        """The recent days before `day` on which the company filed its results. Raises NotFiled."""
        raise Unavailable(f"the {self.name} has no filings")

    def filings(self, symbol: str) -> Filings:
        """The recent 8-Ks and insiders' trades."""
        raise Unavailable(f"the {self.name} has no filings")

    def prefetch_yields(self) -> None:
        """Starts fetching the Treasury yields in the background, in a feed where that is slow."""
        return

    def yields(self) -> Reading:
        raise Unavailable(f"the {self.name} has no yields")

    def sentiment(self, symbol: str) -> Reading:
        raise Unavailable(f"the {self.name} has no social posts")

    def earnings_date(self, symbol: str) -> date | None:
        """Returns the next earnings date by an untrusted source, which may block a buy but never allow one."""
        return None


@runtime_checkable
class ConsolidatedQuotes(Protocol):
    """A feed whose quotes come from a single venue, and which can also estimate the whole market's quote."""

    def consolidated_quote(self, symbol: str) -> Quote | None:
        """Returns a quote made of the last trade and the whole market's recent spread. Raises Unavailable."""


class EarningsFeed(Protocol):
    """Proposes dates for the owner's calendar."""

    def reports(self, symbol: str, today: date) -> tuple[date | None, date | None]:
        """Returns the days of the last earnings report and of the next, where known. Raises Unavailable."""

    def source(self, symbol: str) -> str:
        """Returns the HTTPS address to cite for the symbol's dates. It holds no key."""


class Tape(Protocol):
    """The prices on which the local broker fills orders."""

    def price(self, symbol: str) -> Decimal | None:
        """Returns the price of the symbol's last trade."""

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
        """Writes the file atomically, as `append` does too."""

    def append(self, path: str, content: bytes) -> None:
        # Rewriting a small file costs little, and a crash can never leave half a line.
        self.write(path, (self.read(path) or b"") + content)

    def delete(self, path: str) -> None: ...

    def refresh(self) -> None:
        """Takes in what others have committed, and keeps this run's uncommitted writes. Raises NotStored."""
        return

    def commit(self, message: str) -> None:
        """Makes the writes so far durable, if the lease is still ours. Raises NotStored or LeaseLost."""
        return

    def commit_and_release(self, message: str) -> None:
        """Commits and gives up the lease in the same push, which saves one."""
        self.commit(message)

    def make_room(self) -> None:
        """Waits until the remote's rate limit on pushes has room for a buy. A sale never calls this."""
        return

    def events_stored(self) -> int:
        """The ledger's length as the lease records it, which reveals a ledger that was reverted. 0 if unknown."""
        return 0

    def lease(self, name: str) -> AbstractContextManager[None]:
        """Takes the lock that one run at a time may hold, and refreshes the files. Raises LeaseBusy."""

    def check_lease(self) -> None:
        """Raises LeaseLost when the lease has run out. Needs no network."""
        return

    def keep_lease(self) -> None:
        """Renews the lease if that is due. Call it during long work. A failure shows at the next `check_lease`."""
        return


class SharedStore(Store, Protocol):
    """A store whose lease can outlive the step that took it."""

    def hold(self, name: str, minutes: float, wait_s: float) -> None:
        """Takes the lease, and keeps it after this step ends. Raises LeaseBusy."""

    def holds(self, name: str) -> bool: ...

    def resume(self, name: str) -> AbstractContextManager[None]:
        """Continues under the lease that `hold` took, and then releases it. Raises LeaseLost."""
