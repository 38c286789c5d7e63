"""The schemas of the TOML files under `policy/`, and the `Policy` that they add up to."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from decimal import Decimal
from operator import attrgetter
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Struct
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    WrapSerializer,
    field_validator,
)
from pydantic_core import Url

from bot.core.company import EVENTS_WINDOW
from bot.core.fills import COSTS, Costs
from bot.core.market import MARKETS, Earnings, Instrument, Market, ReadSeries, Split, no_series, split_ratio

_DAY = attrgetter("day")
Percent = Annotated[Decimal, Field(gt=0, le=100)]
OFF = "off"
PriceSource = Literal["alpaca", "yahoo"]
YAHOO: PriceSource = "yahoo"
_Limit = TypeVar("_Limit")
# A limit that a file gives as "off" is None in the code.
OrOff = Annotated[
    _Limit | None,
    BeforeValidator(lambda value: None if value == OFF else value),
    WrapSerializer(lambda value, write: OFF if value is None else write(value)),
]
Analyst = Literal["market", "fundamentals", "news", "social"]
Role = Literal[
    "market_analyst",
    "fundamentals_analyst",
    "news_analyst",
    "social_analyst",
    "bull",
    "bear",
    "research_manager",
    "trader",
    "aggressive",
    "conservative",
    "neutral",
    "risk_manager",
]
ProviderName = Literal[
    "auto",
    "heuristic",
    "outside",
    "none",
    "groq",
    "openai",
    "anthropic",
    "google",
    "openrouter",
    "xai",
    "deepseek",
    "ollama",
    "custom",
]
# Settings that belong to one provider, and are not carried over when another is named.
PROVIDER_SETTINGS = ("base_url", "quick_model", "deep_model", "free_tier", "headers")
# Settings that say where the work is done, and change no result.
PLACE_SETTINGS = {"mcp", "workers"}
DEFAULT_STRATEGY = "trend"


class Contract(BaseModel):
    """The base of every settings file's schema. An unknown field is an error, never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


class Limits(Contract):
    """A profile's `[limits]`. All but the last two must be given, so that a forgotten one cannot loosen anything.

    Percentages are of current equity, except the stop and the loss cut, which are of price and cost. Any limit
    on size, pace, loss or earnings may be "off".
    """

    position_pct: OrOff[Percent]
    """The cap on one holding, with its open buys."""
    order_pct: OrOff[Percent]
    """The cap on one order, at its limit price."""
    risk_at_stop_pct: OrOff[Percent]
    """The cap on a position times the trailing stop, or else times the loss cut."""
    cash_floor_pct: OrOff[Annotated[Decimal, Field(ge=0, le=100)]]
    """The cash that must be left. Buying power never counts."""
    daily_deployment_pct: OrOff[Percent]
    """The cap on a day's buys. Sales give nothing back."""
    new_positions_a_week: OrOff[Annotated[int, Field(ge=0, le=1000)]]
    """Symbols opened since Monday."""
    sector_pct: OrOff[Percent]
    """The cap on one sector."""
    spread_bps: Annotated[Decimal, Field(gt=0, le=10_000)]
    """The widest gap between bid and ask."""
    shock_breaker_pct: OrOff[Percent]
    """A fall since the last close that ends the day's buying."""
    drawdown_breaker_pct: OrOff[Percent]
    """A drawdown from the last year's high that stops buying."""
    packet_age_min: Annotated[int, Field(gt=0, le=1440)]
    """How old the research may be at an order."""
    market_source_age_min: Annotated[int, Field(gt=0, le=1440)]
    """How old prices may be when research ends."""
    trailing_stop_pct: OrOff[Annotated[Decimal, Field(gt=0, lt=100)]]
    """The stop that rests at the broker."""
    loss_cut_pct: OrOff[Annotated[Decimal, Field(gt=0, lt=100)]]
    """The loss on average cost that sells a whole position."""
    earnings_trust_days: OrOff[Annotated[int, Field(gt=0, le=366)]]
    """How long an earnings date stays verified. Off turns both earnings rules off."""
    price_floor: Literal["on", "off"] = Field(default="on", repr=False)
    """Whether a stock must cost $5, and a coin 5 cents."""
    drift_pct: OrOff[Percent] = Field(default=Decimal(5), repr=False)
    """A portfolio leaves a holding alone while it is within this share of its weight."""


def _base_url(url: str) -> str:
    shape = r"https?://([\w-]{1,63}(\.[\w-]{1,63})*|\[[\da-fA-F:]+\])(:\d+)?(/[\w./~%-]*)?"
    with suppress(ValidationError):
        if not url or (re.fullmatch(shape, url, re.ASCII) and Url(url)):
            return url
    raise ValueError("write a URL such as https://example.com/v1, with no password or query in it")


def _language(text: str) -> str:
    if not re.fullmatch(r"[^\x00-\x1f\d<>.:]{2,40}", name := text.strip()):
        raise ValueError('must be the name of a language, such as "German"')
    return name


def _model_name(name: str) -> str:
    if not re.fullmatch(r"[!-~]{0,90}", name):
        raise ValueError("write the provider's own id for the model, such as openai/gpt-oss-120b, with no spaces")
    return name


def _strategy_name(name: str) -> str:
    if not re.fullmatch(r"(league:)?\w[\w-]{0,39}", name, re.ASCII):
        raise ValueError('write a name such as "momentum", "mine" for policy/strategies/mine.py, or "league:big_model"')
    return name


def _header_value(value: str) -> str:
    """Checks a header. It may name only a secret that is meant for the model and is redacted from logs."""
    if "$" in re.sub(r"\$\{MODEL_([A-Z0-9_]+_)?(API_KEY|TOKEN|SECRET)\}", "", value):
        raise ValueError("name a secret as ${MODEL_GATEWAY_TOKEN}: from MODEL_ to _TOKEN, _SECRET or _API_KEY")
    return value


Dollars = Annotated[Decimal, Field(ge=0, le=10**6)]
BaseUrl = Annotated[str, AfterValidator(_base_url)]
StrategyName = Annotated[str, AfterValidator(_strategy_name)]
ModelName = Annotated[str, AfterValidator(_model_name)]
ENGLISH = "English"
Language = Annotated[str, AfterValidator(_language)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,100}$")]
HeaderValue = Annotated[str, Field(pattern=r"^[ -~]+$", max_length=1000), AfterValidator(_header_value)]


class Budgets(Contract):
    """Limits on spending for models. A run is one profile's research, and a day is all profiles' in a UTC day."""

    run_tokens: Annotated[int, Field(ge=0)] = 500_000
    """For one profile's research."""
    run_usd: Dollars = Decimal(2)
    """The same in dollars, at list prices even on a free tier."""
    day_tokens: Annotated[int, Field(ge=0)] = 2_000_000
    """For all profiles in a UTC day."""
    day_usd: Dollars = Decimal(5)
    """The same in dollars."""


class ModelFacts(Contract):
    """What the owner knows about a model. Prices are for a million tokens."""

    input_usd: Dollars | None = None
    """For a million tokens. With no price, only tokens are limited."""
    output_usd: Dollars | None = None
    """For a million tokens."""
    effort: Annotated[str, Field(pattern=r"^[a-z]{0,12}$")] | None = None
    """The reasoning effort. DeepSeek thinks only when one is set."""
    cutoff: date | None = None
    """The end of the model's training data."""


def _redis_url(url: str) -> str:
    if not re.fullmatch(r"rediss?://([\w.-]+|\[[\da-fA-F:]+\])(:[1-9]\d{0,4})?(/\d{0,2})?", url, re.ASCII):
        raise ValueError("write a URL such as redis://localhost:6379/0. A password goes in REDIS_PASSWORD")
    return url


class McpServer(Contract):
    """The MCP server from which a briefing gets its evidence, instead of fetching it in this process."""

    url: Annotated[str, AfterValidator(_base_url), Field(min_length=1)]
    """A server of your own, since its answers count as evidence."""
    timeout_s: Annotated[float, Field(gt=0, le=45)] = 15
    """For all of a briefing's requests together."""


class WorkerSettings(Contract):
    """Settings for studying symbols on Celery workers instead of threads. The limits are for one symbol."""

    url: Annotated[str, AfterValidator(_redis_url)] = "redis://localhost:6379/0"
    """Use a database for each desk, and rediss:// for TLS."""
    time_limit_s: Annotated[float, Field(ge=1, le=3000)] = 600
    """For one attempt at one symbol."""
    retries: Annotated[int, Field(ge=0, le=5)] = 1
    """Further attempts at a symbol that was late or lost."""
    cooldown_min: Annotated[int, Field(ge=0, le=1440)] = 60
    """How long a finished study is reused."""


class AgentSettings(Contract):
    """`agents.toml`, and a profile's `[agents]`, which wins over it."""

    strategy: StrategyName = DEFAULT_STRATEGY
    """A built-in, a file in policy/strategies/, or league:NAME."""
    provider: ProviderName = "auto"
    """auto is Groq if its key is set, and otherwise the heuristic. none asks no role."""
    holdings: Annotated[int, Field(ge=1, le=5000)] = 10
    """With no provider, how many of the best scores are held, in equal parts."""
    base_url: BaseUrl = ""
    """Another server. It gets MODEL_API_KEY, and no provider's key."""
    quick_model: ModelName = ""
    """For the analysts and risk voices. Empty for the provider's."""
    deep_model: ModelName = ""
    """For the other roles, or for all if there is no quick model."""
    free_tier: bool | None = None
    """Paces calls to the free limits. On at Groq's own URL."""
    analysts: Annotated[list[Analyst], Field(min_length=1)] = ["market", "fundamentals", "news", "social"]
    """Those that take part. Prices are always fetched."""
    rounds: Annotated[int, Field(ge=1, le=5)] = 3
    """The most rounds in a debate. The default is 1 on the free tier."""
    depth: Literal["standard", "deep"] = "standard"
    """deep shows more evidence, and allows longer answers."""
    language: Language = ENGLISH
    """What the models write in, such as German or 中文. Bullpen's own words stay English."""
    shortlist: Annotated[int, Field(ge=1, le=500)] = 4
    """New ideas researched a day."""
    cooldown_days: Annotated[int, Field(ge=0, le=365)] = 7
    """Before an idea is looked at again."""
    position_pct: Percent = Decimal(5)
    """An ordinary position, as a share of equity."""
    exit_move: Annotated[float, Field(gt=0, le=10)] = 1.5
    """The exit level's distance, in expected moves."""
    target_move: Annotated[float, Field(gt=0, le=20)] = 2.0
    """The target's distance, in expected moves."""
    min_confidence: Annotated[float, Field(ge=0, le=1)] = 0.65
    """The least confidence for a buy."""
    analysis_deadline_s: Annotated[float, Field(gt=0, le=3600)] = 30
    """For the analysts, not counting waits for quota."""
    round_deadline_s: Annotated[float, Field(gt=0, le=3600)] = 60
    """For each round, the trader and each manager."""
    deadline_min: Annotated[float, Field(gt=0, le=240)] = 20
    """For a profile's whole research, waiting included."""
    max_output_tokens: Annotated[int, Field(ge=16, le=20_000)] | None = None
    """The cap on each answer, with its reasoning."""
    concurrency: Annotated[int, Field(ge=1, le=64)] | None = None
    """Calls at once. The default is the provider's."""
    budget: Budgets = Field(default_factory=Budgets)
    prompts: dict[Role, Annotated[str, Field(min_length=1, max_length=4000)]] = {}
    """For a role, instructions that replace its brief and its word limit. What its ratings and fields mean is kept."""
    models: dict[ModelName, ModelFacts] = {}
    headers: dict[HeaderName, HeaderValue] = {}
    """Sent with each call. A value may name ${MODEL_GATEWAY_TOKEN}."""
    mcp: McpServer | None = None
    workers: WorkerSettings | None = None


class ProfileFile(Contract):
    version: Literal[1]
    enabled: bool = True
    """false switches the profile off once it holds nothing."""
    market: Literal["stocks", "crypto"] = "stocks"
    """What the profile trades."""
    broker: Literal["auto", "alpaca", "binance", "local"] = "auto"
    """local is the built-in one. auto is Alpaca for stocks."""
    prices: PriceSource = "alpaca"
    """yahoo needs no key, and serves only the built-in broker."""
    mode: Literal["auto", "review"] = "auto"
    """review makes each plan wait for your merge."""
    delay_min: Annotated[int, Field(ge=0, le=20)] = 0
    """How much later than the timetable its routines fall due."""
    trust_feed: bool = False
    """true accepts Finnhub's earnings dates without your review."""
    round_fills: bool = True
    """false keeps the built-in broker from rounding each fill to the cent, against you."""
    limits: Limits
    agents: AgentSettings = Field(default_factory=AgentSettings)
    params: dict[str, Any] = {}
    """Changes to the strategy's PARAMS."""

    @field_validator("broker")
    @classmethod
    def _serves_the_market(cls, broker: str, info: ValidationInfo) -> str:
        market = info.data.get("market")
        if (broker, market) in (("alpaca", "crypto"), ("binance", "stocks")):
            raise ValueError(f'Bullpen trades no {market} on {broker}: write "auto"')
        return broker

    @field_validator("prices")
    @classmethod
    def _serves_the_broker(cls, prices: str, info: ValidationInfo) -> str:
        if prices == YAHOO and info.data.get("broker", "local") != "local":
            raise ValueError('Yahoo\'s prices serve only the built-in broker: write broker = "local" too')
        return prices


class AgentsFile(AgentSettings):
    version: Literal[1]


class Profile(Struct, frozen=True):
    name: str
    file: ProfileFile
    agents: AgentSettings  # The settings in force: the profile's own, then agents.toml, then the defaults.
    agent_origins: dict[str, str] = {}  # For each setting, the file that gave its value, or "default".

    @property
    def limits(self) -> Limits:
        return self.file.limits

    @property
    def market(self) -> Market:
        return MARKETS[self.file.market]

    @property
    def needs_earnings_dates(self) -> bool:
        return self.market.has_earnings and self.limits.earnings_trust_days is not None

    @property
    def costs(self) -> Costs:
        """What a trade costs on the built-in broker."""
        costs = COSTS[self.file.market]
        return costs if self.file.round_fills else costs.unrounded()


class Universe(Struct, frozen=True):
    """The instruments that may be bought, and their earnings dates."""

    instruments: dict[str, Instrument]
    # Each symbol's records in date order. None only under a data folder with no earnings.csv: the rule is off.
    earnings: dict[str, list[Earnings]] | None
    # The splits for which a data folder's prices are already adjusted. A symbol has None if the folder cannot show
    # the prices at which it traded, and its price floor is then off.
    adjusted_for: Mapping[str, list[Split] | None] = {}
    benchmark_lacks_dividends: bool = False  # Only a data folder can lack the benchmark's dividends.
    series: ReadSeries = no_series  # The owner's own data, for a strategy.

    def of(self, market: Market) -> "Universe":
        """Returns the part of the universe that a profile trading this market sees."""
        own = {name: each for name, each in self.instruments.items() if each.market is market}
        return Universe(own, self.earnings, series=self.series)

    def sectors(self) -> dict[str, str]:
        return {symbol: each.sector for symbol, each in self.instruments.items() if each.sector}

    def min_price(self, symbol: str, market: Market, limits: Limits, day: date) -> Decimal:
        """Returns the floor on the traded price, lowered to match prices that are adjusted for later splits."""
        if (splits := self.adjusted_for.get(symbol, ())) is None or limits.price_floor == OFF:
            return Decimal(0)
        later = split_ratio(splits, day)
        return market.min_price if later == 1 else round(market.min_price / later, 4)

    def needs_earnings(self, symbol: str, market: Market, limits: Limits) -> bool:
        return limits.earnings_trust_days is not None and self.reports_earnings(symbol, market)

    def reports_earnings(self, symbol: str, market: Market) -> bool:
        instrument = self.instruments.get(symbol)
        return market.has_earnings and self.earnings is not None and not (instrument and instrument.kind == "fund")

    def recent_earnings(self, symbol: str, today: date) -> list[date]:
        records = (self.earnings or {}).get(symbol, ())
        return [each.day for each in records if today - EVENTS_WINDOW <= each.day < today and not each.is_estimate]

    def next_earnings(self, symbol: str, today: date) -> Earnings | None:
        """Returns the symbol's next earnings date from today on, or else its latest past one."""
        records = self.earnings.get(symbol) if self.earnings else None
        if not records:
            return None
        return records[min(bisect_left(records, today, key=_DAY), len(records) - 1)]


class Policy(Struct, frozen=True):
    profiles: dict[str, Profile]
    universe: Universe


def dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting under a name such as `budget.day_usd`."""
    for name, value in table.items():
        yield from dotted(value, f"{prefix}{name}.") if isinstance(value, dict) else [(f"{prefix}{name}", value)]
