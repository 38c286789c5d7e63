"""Copies the agents' trades: exactly in the replay book, and in randomly drawn symbols for each random picker."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cache, partial
from itertools import chain
from random import Random

from msgspec.structs import replace

from bot.core.events import BuyJudged
from bot.core.facts import BuyFacts
from bot.core.fills import COSTS
from bot.core.money import ONE, ZERO, exact, round_down
from bot.gateway.breakers import BREAKERS
from bot.gateway.buy_facts import Buyer
from bot.gateway.entries import judge_targets
from bot.gateway.exits import Sale
from bot.risk.prices import entry_limit
from bot.risk.targets import Target
from bot.simulation.account import SimulatedAccount
from bot.simulation.market import SimulatedMarket
from bot.simulation.shadows.picker import terms_of
from bot.simulation.shadows.signals import Signals

PLACES = Decimal("0.000001")
# Facts that every shadow book copies from the agents' real buy, since they concern the owner, the broker or the hour.
_OF_THE_DESK = (
    "switch",
    "account_verified",
    "account_blocked",
    "seconds_to_close",
    "approved",
    "entry_finished",
    "issues",
    "split_pending",
    "owners_qty",
)
# Facts that only the replay book copies, as known on that day.
_OF_THE_SYMBOL = ("min_price", "needs_earnings", "earnings")
_FOR_ANY_SYMBOL = frozenset({*BREAKERS, "NEW_POSITIONS"})


class _Copier(Buyer):
    """A buyer that takes some of its facts from the agents' own buy."""

    def __init__(self, account: SimulatedAccount, copied: dict[str, object]) -> None:
        super().__init__(account.gateway, account.control, account.read())
        self._account, self._copied = account, copied

    def facts(self, target: Target, *, may_cut: bool = False) -> BuyFacts:
        return replace(super().facts(target), **self._copied)

    def buy_first(self, targets: Iterable[Target | None], value: Decimal, *, may_shrink: bool = True) -> Decimal:
        """Buys about `value` of the first target that the rules allow, and returns the value bought."""
        account = self._account
        for target in filter(None, targets):
            quote, asset = account.market.quote(target.symbol), account.broker.asset(target.symbol)
            if not (quote and asset and (plan := target.evidence)):
                continue
            qty = round(value / quote.ask / asset.qty_step) * asset.qty_step
            if may_shrink and (limit := entry_limit(quote.ask, plan.max_price, asset.price_tick)) > 0:
                qty = min(qty, round_down(self.portfolio.headroom(target.symbol)[0] / limit, asset.qty_step))
            (verdict,) = judge_targets(self, [replace(target, qty=qty, evidence=replace(plan, qty=qty))])
            if not verdict.violations:
                account.place([verdict])
                return qty * quote.ask
            if _FOR_ANY_SYMBOL.intersection(each.code for each in verdict.violations):
                break
        return ZERO


def sell_orphans(account: SimulatedAccount, agents_hold: frozenset[str]) -> None:
    """Sells, at its review date, each holding that copies a symbol which the agents no longer hold or review."""
    today = account.market.session.day
    for symbol, holding in list(account.book.holdings.items()):
        if (terms := terms_of(holding)).review_date <= today and terms.plan_id not in agents_hold:
            _sell(account, symbol, ONE)


def _sell(account: SimulatedAccount, symbol: str, fraction: Decimal) -> None:
    book, market = account.book, account.market
    held, bought = book.qty(symbol), book.on(market.session.day).bought.get(symbol, ZERO)
    qty = held if fraction == 1 else round_down((held * fraction).quantize(PLACES), market.calendar.market.qty_step)
    if market.traded_price(symbol) and (qty := min(qty, held - bought)) > 0:
        account.sell([Sale(symbol, "planned", "", qty)])


def copy_trades(signals: Signals, replay: SimulatedAccount, pickers: Sequence[SimulatedAccount]) -> None:
    market, symbols = replay.market, sorted(replay.gateway.universe.instruments)
    for account in (replay, *pickers) if signals.sales else ():
        for symbol, holding in list(account.book.holdings.items()):
            if fraction := signals.sales.get(terms_of(holding).plan_id):
                _sell(account, symbol, fraction)
    for symbol, judged in signals.buys.items():
        adds, copied = symbol in replay.book.holdings, {name: getattr(judged.facts, name) for name in _OF_THE_DESK}
        if not (share := _replay_buy(judged, replay, copied)):
            continue
        targets: Callable[[str], Target | None] = cache(partial(_translate, judged, market))
        for number, picker in enumerate(pickers):
            # Each draw has a seed of its own, so that no draw depends on when the books were last saved.
            order = _by_lot(symbols, f"{number} {market.session.day} {symbol}")
            holdings, buyer = picker.book.holdings, _Copier(picker, copied)
            twins = [own for own, holding in holdings.items() if adds and terms_of(holding).plan_id == symbol]
            # A picker whose buy is refused draws another symbol, so that it trades as often as the agents did.
            drawn = chain(twins, (each for each in order if each not in holdings))
            buyer.buy_first(map(targets, drawn), share * buyer.portfolio.equity)


def _by_lot(symbols: Sequence[str], seed: str) -> Iterator[str]:
    """Yields the symbols in a seeded random order, drawing only as many as are consumed."""
    random, left = Random(seed), list(symbols)
    while left:
        yield left[at := random.randrange(len(left))]
        left[at] = left[-1]
        left.pop()


def _replay_buy(judged: BuyJudged, replay: SimulatedAccount, copied: dict[str, object]) -> Decimal:
    """Makes the agents' buy in the replay book. Returns the share of that book's equity that it spent."""
    facts, quote = judged.facts, replay.market.quote(judged.facts.symbol)
    if not quote or not judged.thesis or facts.exposure.equity <= 0:
        return ZERO
    buyer = _Copier(replay, copied | {name: getattr(facts, name) for name in _OF_THE_SYMBOL})
    target = Target(facts.symbol, terms=replace(judged.thesis, plan_id=facts.symbol), evidence=facts.plan)
    equity = buyer.portfolio.equity
    value = facts.qty * quote.ask * equity / facts.exposure.equity
    return buyer.buy_first([target], value, may_shrink=not judged.violations) / equity


def _translate(judged: BuyJudged, market: SimulatedMarket, symbol: str) -> Target | None:
    """Moves the agents' buy to another symbol, keeping each price level as many average daily ranges from the close."""
    facts, thesis = judged.facts, judged.thesis
    theirs, ours = _scale(market, facts.symbol), _scale(market, symbol)
    if not (thesis and facts.plan and theirs and ours):
        return None

    tick = COSTS[market.calendar.market.name].tick_at(ours[0])

    def level(price: Decimal) -> Decimal:
        return max(round_down(ours[0] + (price - theirs[0]) * ours[1] / theirs[1], tick), tick)

    terms = replace(thesis, plan_id=facts.symbol, exit_level=level(thesis.exit_level), target=level(thesis.target))
    return Target(symbol, terms=terms, evidence=replace(facts.plan, max_price=level(facts.plan.max_price)))


def _scale(market: SimulatedMarket, symbol: str) -> tuple[Decimal, Decimal] | None:
    """The last close and the average daily range, in which a plan's levels are measured."""
    figures = market.screen.figures(symbol, market.session.day)[1]
    return (exact(figures["close"]), exact(figures["atr_14"])) if figures.get("atr_14") else None
