"""Turns agreed ideas into intents. Every number in a plan is computed here, and sized to the headroom."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from math import sqrt
from typing import Protocol

from msgspec import Struct, field

from bot.core.briefing import Briefing
from bot.core.calendar import Calendar
from bot.core.evidence import Study
from bot.core.fills import COSTS
from bot.core.market import Market
from bot.core.money import HUNDRED, ZERO, exact, round_down
from bot.core.plan import Buy, BuyLevels, Exit, Trim
from bot.core.policy import AgentSettings
from bot.core.text import CUT, dollars
from bot.research.engine import SIZES, RiskRuling, TradeIdea

# The most that a buy pays over the last close, in average daily ranges.
CHASE_RANGES = 0.5
# A buy smaller than this share of an ordinary position is not worth a stop and a place in the book.
SMALLEST_BUY = Decimal("0.25")
LONGEST_HORIZON_DAYS = 400


class Room(Protocol):
    """The headroom that the rules leave, which shrinks as buys are planned."""

    def headroom(self, symbol: str) -> tuple[Decimal, str]: ...

    def add_buy(self, symbol: str, value: Decimal) -> None: ...


def ordinary_position(equity: Decimal, settings: AgentSettings) -> Decimal:
    return equity * settings.position_pct / HUNDRED


def max_price_of(figures: Mapping[str, float], market: Market) -> Decimal:
    """The most that a buy pays, from a market source's figures."""
    tick = COSTS[market.name].tick_at(exact(figures["close"]))
    return max(round_down(exact(figures["close"] + CHASE_RANGES * figures["atr_14"]), tick), 2 * tick)


def least_cost(figures: Mapping[str, float], market: Market) -> Decimal:
    """Returns the cost of the smallest possible buy: one share, or one step of a coin."""
    return max_price_of(figures, market) * market.qty_step


def levels_of(study: Study, day: date, settings: AgentSettings, calendar: Calendar) -> BuyLevels:
    """Sets a buy's price levels from its expected move: the average daily range times the square root of the days."""
    assert study.assessment
    figures = next(source.figures for source in study.sources if source.kind == "market")
    close, daily_range = figures["close"], figures["atr_14"]
    move = daily_range * sqrt(max(calendar.days_until(day, study.assessment.review_date, LONGEST_HORIZON_DAYS), 1))
    tick = COSTS[calendar.market.name].tick_at(exact(close))
    max_price = max_price_of(figures, calendar.market)
    exit_level = round_down(exact(close - settings.exit_move * move), tick)
    target = round_down(exact(close + settings.target_move * move), tick)
    return BuyLevels(max_price, min(max(exit_level, tick), max_price - tick), max(target, max_price + tick))


class Sizer(Struct):
    briefing: Briefing
    settings: AgentSettings
    calendar: Calendar
    room: Room
    notes: list[str] = field(default_factory=list)  # Why an idea became no intent.
    dropped: dict[str, str] = field(default_factory=dict)  # For each dropped buy, the code of the reason.
    resized: list[str] = field(default_factory=list)  # Why a buy is not of the size that the owner set.

    def intent(self, idea: TradeIdea, call: RiskRuling | None, study: Study) -> Buy | Trim | Exit | None:
        if call is None or call.action != ("buy" if idea.action == "buy" else "sell"):
            self._drop(idea, "RISK_MANAGER", "the risk manager did not agree")
            return None
        return self._buy(idea, call, study) if idea.action == "buy" else self.sale(idea, call)

    def _drop(self, idea: TradeIdea, code: str, cause: str) -> None:
        if idea.action == "buy":
            self.dropped[idea.symbol] = code
        self.notes.append(f"No {idea.action} of {idea.symbol}: {cause}.")

    def _step(self, symbol: str) -> Decimal:
        steps = (
            dossier.qty_step for dossier in (*self.briefing.dossiers, *self.briefing.others) if dossier.symbol == symbol
        )
        return next(steps, self.calendar.market.qty_step)

    def sale(self, idea: TradeIdea, call: RiskRuling) -> Trim | Exit | None:
        holding = next((each for each in self.briefing.holdings if each.symbol == idea.symbol), None)
        if holding is None or holding.managed_qty <= 0:
            self._drop(idea, "QUANTITY", "it is the owner's" if holding else "it is not held")
            return None
        if idea.action == "exit" and not call.halve:
            return Exit(action="exit", symbol=idea.symbol, reason=idea.reason)
        parts = 4 if idea.action == "trim" and call.halve else 2
        if qty := round_down(holding.managed_qty / parts, self._step(idea.symbol)):
            return Trim(action="trim", symbol=idea.symbol, qty=qty, reason=idea.reason)
        self._drop(idea, "QUANTITY", "the holding is too small to divide")
        return None

    def _buy(self, idea: TradeIdea, call: RiskRuling, study: Study) -> Buy | None:
        view, settings, symbol = study.assessment, self.settings, idea.symbol
        assert view
        confidence = min(view.confidence, call.confidence)
        if not self.briefing.may_buy:
            self._drop(idea, "SWITCH", "buying is switched off or blocked")
        elif view.rating != "candidate":
            self._drop(idea, "NOT_A_CANDIDATE", f"the research rates it {view.rating}")
        elif confidence < settings.min_confidence:
            self._drop(idea, "MIN_CONFIDENCE", f"confidence of {confidence:.2f} is under {settings.min_confidence:.2f}")
        else:
            levels = levels_of(study, self.briefing.day, settings, self.calendar)
            if qty := self._quantity(idea, call, levels.max_price):
                self.room.add_buy(symbol, qty * levels.max_price)
                return Buy(
                    action="buy",
                    symbol=symbol,
                    qty=qty,
                    max_price=levels.max_price,
                    exit_level=levels.exit_level,
                    target=levels.target,
                    confidence=confidence,
                    thesis=view.thesis,
                    invalidation=view.invalidation,
                    review_date=view.review_date,
                )
        return None

    def _quantity(self, idea: TradeIdea, call: RiskRuling, price: Decimal) -> Decimal:
        ordinary = ordinary_position(self.briefing.equity, self.settings)
        held = sum((each.qty * each.price for each in self.briefing.holdings if each.symbol == idea.symbol), ZERO)
        wanted = (ordinary * SIZES[idea.size] - held) / (2 if call.halve else 1)
        step, (room, code) = self._step(idea.symbol), self.room.headroom(idea.symbol)
        # A small account buys one share where its ordinary position would buy none.
        full = round_down(wanted / price, step) or (ZERO if held else step)
        qty = min(full, round_down(room / price, step))
        if full <= 0:
            self._drop(
                idea,
                "QUANTITY",
                f"the {dollars(max(wanted, ZERO), 0)} wanted does not buy one at {dollars(price)}",
            )
        elif qty <= 0 or (qty < full and room < ordinary * SMALLEST_BUY):
            self._drop(
                idea,
                code,
                f"{code} allows only {dollars(room, 0)} more" if room >= 1 else f"{code} is reached",
            )
        else:
            if qty < full:
                self.resized.append(
                    f"{CUT}{code} allows {dollars(room, 0)} of {idea.symbol}, not the {dollars(wanted, 0)} set."
                )
            elif qty * price > wanted:
                self.resized.append(
                    f"One {idea.symbol} costs up to {dollars(price)}, more than the {dollars(wanted, 0)} set."
                )
            return qty
        return ZERO
