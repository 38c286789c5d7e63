"""The replay makes the agents' planned trades. Each picker then makes the same trades in symbols drawn by lot."""

from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal
from functools import cache, partial
from random import Random

from msgspec.structs import replace

from bot.core.events import BuyJudged
from bot.core.fills import COSTS
from bot.core.money import round_down
from bot.gateway.breakers import BREAKERS
from bot.simulation.shadows.book import Pick, ShadowBook
from bot.simulation.shadows.market import SharedMarket
from bot.simulation.shadows.signals import Signals


def copy_trades(
    signals: Signals, replay: ShadowBook, pickers: Sequence[ShadowBook], market: SharedMarket, reset: date | None
) -> None:
    for book in (replay, *pickers) if signals.sales else ():
        for symbol, twin in list(book.twins.items()):
            if twin in signals.sales:
                book.sell(symbol, signals.sales[twin])
    for symbol, judged in signals.buys.items():
        adds = symbol in replay.twins
        if share := _replay_buy(judged, replay, market, reset):
            picks = cache(partial(_translate, judged, market))
            for number, picker in enumerate(pickers):
                # A seed for each draw, so that no draw depends on when the books were last saved.
                order = Random(f"{number} {market.today} {symbol}").sample(market.symbols, len(market.symbols))
                held = [own for own, twin in picker.twins.items() if adds and twin == symbol]
                _buy_first(picker, held + [each for each in order if each not in picker.twins], picks, share, reset)


def _replay_buy(judged: BuyJudged, replay: ShadowBook, market: SharedMarket, reset: date | None) -> Decimal | None:
    """Makes the agents' buy in the replay book. Returns the share of that book's equity that it spent."""
    facts, quote = judged.facts, market.quote(judged.facts.symbol)
    if not quote or not judged.thesis or facts.exposure.equity <= 0:
        return None
    room = replay.portfolio()
    value = facts.qty * quote.ask * room.equity / facts.exposure.equity
    pick = Pick(facts.symbol, facts, judged.thesis, may_shrink=not judged.violations)
    return replay.buy(pick, value, room, reset)[0] / room.equity


def _buy_first(
    picker: ShadowBook, symbols: list[str], picks: Callable[[str], Pick | None], share: Decimal, reset: date | None
) -> None:
    """A picker that is refused draws again, since it is to trade as often as the agents did."""
    room = picker.portfolio()
    for symbol in symbols:
        if pick := picks(symbol):
            bought, refusals = picker.buy(pick, share * room.equity, room, reset)
            if bought or refusals.intersection((*BREAKERS, "NEW_POSITIONS")):
                return


def _translate(judged: BuyJudged, market: SharedMarket, symbol: str) -> Pick | None:
    """The agents' buy in another symbol, with each level as many of its own daily ranges from its last close."""
    facts, thesis = judged.facts, judged.thesis
    theirs, ours = market.scale(facts.symbol), market.scale(symbol)
    if not (thesis and facts.plan and theirs and ours):
        return None

    tick = COSTS[market.calendar.market.name].tick_at(ours[0])

    def level(price: Decimal) -> Decimal:
        return max(round_down(ours[0] + (price - theirs[0]) * ours[1] / theirs[1], tick), tick)

    own_facts = replace(
        facts,
        symbol=symbol,
        plan=replace(facts.plan, max_price=level(facts.plan.max_price)),
        min_price=market.universe.min_price(symbol, market.calendar.market, market.limits, market.today),
        needs_earnings=market.universe.needs_earnings(symbol, market.calendar.market, market.limits),
        earnings=market.earnings(symbol),
    )
    levels = {"exit_level": level(thesis.exit_level), "target": level(thesis.target)}
    return Pick(facts.symbol, own_facts, replace(thesis, **levels))
