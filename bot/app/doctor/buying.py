"""Checks whether the profile could buy anything, by applying the gateway's own rules."""

from collections.abc import Iterator

from bot.app.doctor.findings import Diagnosis, State, some
from bot.core.facts import Violation
from bot.core.league import OF_LEAGUE
from bot.core.money import ZERO
from bot.core.text import counted, dollars
from bot.gateway.buy_facts import read_buyer
from bot.gateway.probe import EXEMPT, MAX_CANDIDATES
from bot.research.sizing import least_cost, ordinary_position
from bot.risk.buying import RULES, judge_buy
from bot.risk.caps import Portfolio
from bot.risk.earnings import clear_of_earnings, undated
from bot.risk.targets import Target
from bot.routines.desk import Desk
from bot.routines.earnings import gather_dates, trusted_universe

# These rules depend on the moment or on the switch, so a refusal by one is no fault in the set-up.
_IGNORED_RULES = EXEMPT | {
    "SWITCH",
    "MARKET_HOURS",
    "QUOTE_AGE",
    "VENUE_DRIFT",
    "SPREAD",
    "NEW_POSITIONS",
    "DAILY_DEPLOYMENT",
    "SHOCK_BREAKER",
}


def checks(desk: Desk) -> Iterator[Diagnosis]:
    if not desk.universe.instruments:
        remedy = f"Add or correct rows in policy/instruments.csv. This profile sees only {desk.calendar.market.name}."
        yield Diagnosis("buying", "fail", "No instrument is approved.", remedy)
        return
    try:
        desk.broker.identity()
    finally:  # The earnings dates are checked even when the broker's keys are missing or refused.
        if desk.profile.file.trust_feed:
            gather_dates(desk)
        question = trusted_universe(desk), desk.profile.limits, desk.calendar, desk.clock.now()
        missing = undated(*question)
        if desk.profile.needs_earnings_dates:
            yield _earnings(desk, missing)
    clear = clear_of_earnings(*question)
    dated = clear + [symbol for symbol in desk.universe.instruments if symbol not in {*clear, *missing}]
    if wanted := [symbol for symbol in dated if symbol in desk.symbols]:
        yield _first_buy(desk, wanted[:MAX_CANDIDATES])
    yield _holds(desk) if desk.is_portfolio else _affordable(desk)


def _holds(desk: Desk) -> Diagnosis:
    strategy, among = desk.strategy, counted(len(desk.symbols), "approved symbol")
    what = "its weights" if strategy.sets_weights else f"equal parts of its {desk.profile.agents.holdings} best scores"
    when = f"is asked {strategy.declared.rebalance}"
    if strategy.name.startswith(OF_LEAGUE):
        what, when = f"its weights or else {what}", "is read once a round"
    return Diagnosis("strategy", "ok", f"{strategy.name} {when}, and the portfolio holds {what}, among {among}.")


def _affordable(desk: Desk) -> Diagnosis:
    equity, market, today = desk.broker.account().equity, desk.calendar.market, desk.today()
    room, code = Portfolio(desk.profile.limits, {}, equity, equity, {}, ZERO, set()).headroom("")
    ordinary = ordinary_position(equity, desk.profile.agents)
    costs = {
        symbol: least_cost(figures, market)
        for symbol in desk.universe.instruments
        if "atr_14" in (figures := desk.screen.figures(symbol, today)[1])
    }
    too_dear = [symbol for symbol, cost in costs.items() if cost > room]
    text = (
        f"With {dollars(equity)}, an ordinary position is {dollars(ordinary)} and {code} allows {dollars(room)} in one "
        f"buy. That affords {len(costs) - len(too_dear)} of the {len(costs)} symbols that have prices."
    )
    if too_dear:
        remedy = "They are never researched. Use a larger account or cheaper symbols, or raise that limit."
        state: State = "warn" if len(too_dear) < len(costs) else "fail"
        return Diagnosis("size", state, f"{text} Too dear: {some(too_dear)}.", remedy)
    if room < ordinary:
        return Diagnosis(
            "size", "warn", text, "Every buy is cut. Lower position_pct under [agents], or raise that limit."
        )
    return Diagnosis("size", "ok", text)


def _earnings(desk: Desk, missing: list[str]) -> Diagnosis:
    if not missing:
        return Diagnosis("earnings", "ok", "Every instrument that needs a date has a trusted one.")
    dated = len(missing) < len(desk.universe.instruments)
    state: State = "warn" if dated else "fail"
    days = desk.profile.limits.earnings_trust_days
    example = f"{missing[0]},YYYY-MM-DD,https://example.com/the-page-that-says-so,{desk.clock.now():%Y-%m-%dT%H:%MZ}"
    return Diagnosis(
        "earnings",
        state,
        f"{'These' if dated else 'Nothing can be bought. These'} have no trusted coming date: {some(missing)}.",
        f"Add each one's next earnings date to policy/earnings.csv, as `{example}`. A row is trusted for {days} days.",
    )


def _first_buy(desk: Desk, symbols: list[str]) -> Diagnosis:
    refusals: dict[str, Violation] = {}
    with desk.gateway("doctor", dry_run=True) as gateway:
        for symbol in symbols:
            verdict = judge_buy(read_buyer(gateway).facts(Target(symbol)), gateway.limits)
            if not (standing := [violation for violation in verdict if violation.code not in _IGNORED_RULES]):
                wish = "a weight" if desk.is_portfolio else "a plan"
                return Diagnosis("buying", "ok", f"Given {wish} and an open market, {symbol} could be bought.")
            refusals = {violation.code: violation for violation in standing} | refusals
    causes = "; ".join(f"{each.code} sees {each.observed} and needs {each.limit}" for each in refusals.values())
    rules = " ".join(f"{code}: {RULES[code][0]}." for code in refusals)
    return Diagnosis("buying", "fail", f"None of {some(symbols)} could be bought: {causes}.", f"Meet the rule. {rules}")
