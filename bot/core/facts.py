"""What a rule sees and what it says. Facts are stored with each verdict, so another policy can judge them again.

None means that a fact could not be had, and refuses the buy.
"""

from datetime import date
from decimal import Decimal

from msgspec import Struct

from bot.core.control import Switch
from bot.core.money import ZERO
from bot.core.orders import Asset


class Exposure(Struct, frozen=True, omit_defaults=True):
    """The account's values that the caps on a buy of one symbol need. They include buys that are still working."""

    equity: Decimal
    cash: Decimal
    open_buys: Decimal
    position: Decimal | None
    sector: Decimal | None
    deployed_today: Decimal
    opened_this_week: int
    opens_position: bool
    has_sector: bool = True  # False where no file gives sectors, which turns the sector cap off.


class PlanFacts(Struct, frozen=True):
    id: str
    qty: Decimal  # The planned quantity that has not been bought yet.
    max_price: Decimal
    mismatches: tuple[str, ...]  # How the plan differs from the latest packet.
    packet_is_todays: bool
    packet_age_s: float | None
    market_source_age_s: float | None
    unknown_sources: tuple[str, ...]
    wrong_figures: tuple[str, ...]
    ungrounded: tuple[str, ...] = ()


class EarningsFacts(Struct, frozen=True):
    day: date
    trading_days_away: int  # Negative if the earnings date has passed.
    verified_days_ago: float


class BuyFacts(Struct, frozen=True, omit_defaults=True):
    symbol: str
    qty: Decimal
    limit_price: Decimal | None
    switch: Switch
    account_verified: bool
    account_blocked: bool
    seconds_to_close: float | None  # None while the market is closed.
    approved: bool
    asset: Asset | None
    min_price: Decimal
    bid: Decimal | None
    ask: Decimal | None
    quote_age_s: float | None
    exposure: Exposure
    last_equity: Decimal | None
    shock_tripped: bool
    high_water: Decimal | None
    plan: PlanFacts | None
    sold_today: bool
    entry_finished: bool
    issues: tuple[str, ...]
    needs_earnings: bool
    earnings: EarningsFacts | None
    split_pending: bool | None
    real_price: Decimal | None = None  # The real market's last price, on a venue that has prices of its own.
    # True if the bid and ask are estimated from the last trade and the whole market's recent spread.
    consolidated: bool = False
    owners_qty: Decimal = ZERO
    weight: float | None = None  # The strategy's committed weight that the buy goes towards, in place of a plan.


class SellFacts(Struct, frozen=True, omit_defaults=True):
    symbol: str
    qty: Decimal
    reason: str
    reason_holds: bool
    switch: Switch
    market_open: bool
    held: Decimal  # The shares held, without the owner's own.
    bought_today: Decimal
    qty_step: Decimal
    owners_qty: Decimal = ZERO


class Violation(Struct, frozen=True):
    code: str
    observed: str
    limit: str

    def __str__(self) -> str:
        return f"{self.code}: {self.observed} (needs {self.limit})"
