"""What a drill is played on: a market, a venue's traits, and a profile whose limits are tight enough to bind."""

from decimal import Decimal
from random import Random

from msgspec import Struct
from msgspec.structs import replace

from bot.adapters.brokers import binance
from bot.core.market import CRYPTO, STOCKS, Instrument, Market
from bot.core.money import ZERO
from bot.core.orders import Asset, Venue
from bot.core.policy import AgentSettings, Limits, Profile, ProfileFile, Universe

NAME = "drill"
SECTORS = {"AAA": "Energy", "BBB": "Energy", "CCC": "Energy", "DDD": "Utilities", "EEE": "Utilities"}
UNIVERSE = Universe({symbol: Instrument(symbol, symbol, sector, "fund") for symbol, sector in SECTORS.items()}, None)
LIMITS = Limits(
    position_pct=Decimal(17),
    order_pct=Decimal(9),
    risk_at_stop_pct=Decimal("1.5"),
    cash_floor_pct=Decimal(62),
    daily_deployment_pct=Decimal(14),
    new_positions_a_week=2,
    sector_pct=Decimal(26),
    spread_bps=Decimal(35),
    shock_breaker_pct=Decimal(1),
    drawdown_breaker_pct=Decimal("1.5"),
    packet_age_min=480,
    market_source_age_min=120,
    trailing_stop_pct=Decimal(10),
    loss_cut_pct=Decimal(7),
    earnings_trust_days=45,
)
MAY_BE_OFF = [name for name, _ in LIMITS if name.endswith(("_pct", "_a_week")) and name != "drift_pct"]


class VenueSpec(Struct, frozen=True):
    market: Market
    venue: Venue
    asset: Asset  # The quantity step, price tick and minimum order, which all symbols share.
    id_reuse: float  # The share of seeds in which a finished order's id is accepted again.
    stop_life_days: int | None = None
    buy_fee: Decimal = ZERO  # The fee as a fraction of a buy, paid in the asset bought.
    sell_fee: Decimal = ZERO  # The fee as a fraction of a sale, paid in cash.
    keeps_last_equity: bool = True
    requests_a_minute: int | None = None
    never: frozenset[str] = frozenset()  # Faults that cannot happen at this venue.
    limits: Limits = LIMITS
    is_portfolio: bool = False

    def for_seed(self, seed: int) -> "VenueSpec":
        """Every fourth seed is a portfolio, with all of its limits on, all off, or some of each."""
        if seed % 4 != 3:
            return self
        random = Random(f"limits {seed}")
        share_off = random.choice((0, 0.5, 0.5, 1, 1))
        off = {name: None for name in MAY_BE_OFF if random.random() < share_off}
        if "trailing_stop_pct" in off:
            off["risk_at_stop_pct"] = None
        return replace(self, limits=LIMITS.model_copy(update=off), is_portfolio=True)

    def most(self, limit: str) -> Decimal:
        """Returns the named limit, or infinity if it is off."""
        return Decimal(getattr(self.limits, limit) or "Infinity")

    def profile(self) -> Profile:
        agents = AgentSettings(provider="outside", analysts=["market"], shortlist=len(SECTORS), cooldown_days=0)
        file = ProfileFile.model_validate({"version": 1, "market": self.market.name, "limits": self.limits})
        return Profile(NAME, file, agents)


# Alpaca does not document whether a finished order's id can be used again, so half of the seeds allow it.
ALPACA = VenueSpec(
    STOCKS,
    Venue("drill", applies_splits=False, read_lag_s=10, refuses_wash=True),
    Asset(STOCKS.name, tradable=True),
    id_reuse=0.5,
    stop_life_days=90,
    requests_a_minute=200,
)
BINANCE = VenueSpec(
    CRYPTO,
    binance.VENUE,
    Asset(CRYPTO.name, tradable=True, qty_step=Decimal("0.0001"), min_value=Decimal(5)),
    id_reuse=1,
    buy_fee=Decimal("0.001"),
    sell_fee=Decimal("0.001"),
    keeps_last_equity=False,
    # These faults do not apply: the Binance client sees only the desk's own trades, and coins have no corporate
    # actions.
    never=frozenset(
        {"hand_buy", "hand_sale", "pending_buy", "owners_stop", "hand_over", "owner_acts_mid_run", "transfer"}
        | {"corporate_action", "delisting", "halt", "halt_mid_run", "untradable", "blocked_account"}
        | {"busy_key", "shorting_turned_on"}
    ),
)
VENUES = {"alpaca": ALPACA, "binance": BINANCE}
