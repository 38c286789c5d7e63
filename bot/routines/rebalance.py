"""A portfolio's routine: ask the strategy once a period, commit its weights, and trade towards them.

No model is asked. The weights go from the strategy straight into the ledger, so no file that a model or an outside
agent can write is ever taken for them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING

from msgspec import Struct

from bot.core.errors import StrategyFailed, Unavailable
from bot.core.events import SetupChanged, StrategyDecided, TermsDropped, WeightsSet
from bot.core.evidence import Packet, digest
from bot.core.plan import WEIGHTS_ENGINE, Weight
from bot.core.policy import DEFAULT_STRATEGY
from bot.gateway.context import Gateway
from bot.gateway.entries import buy_all, ready_buyer
from bot.gateway.exits import Sale, sell
from bot.gateway.ownership import held_weights
from bot.gateway.portfolio import rebalance, trades_needed
from bot.gateway.repair import on_its_own
from bot.gateway.sync import AccountState, read_account
from bot.research.pipeline import MAX_NOTES, plan_of
from bot.risk.targets import Target, within_limits
from bot.routines.adopt import note_setup
from bot.routines.choice import StrategyRequest, keep_state, market_seen, watch_data
from bot.routines.desk import Desk
from bot.routines.guard import RunResult

if TYPE_CHECKING:
    from bot.research.strategies.strategy import StrategyAnswer
    from bot.research.strategies.views import BookView


def note_strategy(desk: Desk) -> None:
    """Records a change of strategy, and drops the old one's weights and exit levels. Call it before any exit."""
    ledger, book = desk.ledger, desk.ledger.book
    try:
        strategy = desk.strategy
    except StrategyFailed:  # The briefing step reports the failure, after the exits have run.
        return
    before, was_portfolio = book.setup.get("strategy"), book.is_portfolio
    if before != strategy.label:
        # A ledger with research and no strategy is from a release that had only the default one.
        is_first = before is None and (strategy.is_default or "model" not in book.setup)
        ledger.record(SetupChanged(desk.today(), "strategy", strategy.label, is_first))
    if (book.decided_on or book.weights or book.plan_for_review) and (
        before != strategy.label or not desk.is_portfolio
    ):
        ledger.record(WeightsSet(desk.today(), {}, None))
    # Exit levels are dropped only for a strategy with another name. An edit to the same strategy keeps them.
    is_another = (before or DEFAULT_STRATEGY).partition(" ")[0] != strategy.name
    if book.holdings and (is_another or (desk.is_portfolio and not was_portfolio)):
        ledger.record(TermsDropped(desk.today()))
    if desk.is_portfolio:
        note_setup(desk, "model", WEIGHTS_ENGINE)


def question(desk: Desk, found: AccountState, day: date) -> StrategyRequest | None:
    """Returns the strategy's inputs for `day`, or None if the last close has no prices. Raises StrategyFailed."""
    if not (market := market_seen(desk, day)):
        return None
    shown = _book_seen(desk, found, day) if desk.is_portfolio else None
    return StrategyRequest(market, shown, [], desk.ledger.book.state_on(day))


def _book_seen(desk: Desk, found: AccountState, day: date) -> BookView:
    """The account at the last close, in the shares of `day`, so that the hour of a wake-up changes no decision.

    If it has traded or been paid into since then, or that close has no snapshot, it is shown as it is now.
    """
    from bot.research.strategies.views import BookView

    book, account, last = desk.ledger.book, found.account, desk.calendar.shift(day, -1).day
    close, weights = book.last_close, held_weights(found, book)
    shares, equity, cash = {symbol: book.managed_qty(symbol) for symbol in weights}, account.equity, account.cash
    has_moved = any(change.paid_in or (change.qty and change.cash) for change in book.changes)
    if close and close.day == last and not has_moved and shares.keys() <= close.prices.keys():
        # The ledger restates its last close when it books a split, so those prices go with the present quantities.
        equity, cash, booked = close.equity, close.cash, {change.symbol for change in book.changes}
        weights = {symbol: float(qty * close.prices[symbol] / equity) for symbol, qty in shares.items()}
        shares |= {s: qty * desk.screen.split_ratio(s, last, day) for s, qty in shares.items() if s not in booked}
    counts = {symbol: float(qty) for symbol, qty in shares.items()}
    return BookView(float(equity), float(cash), weights, counts, book.weights_given)


def decide(desk: Desk, found: AccountState, day: date, answer: StrategyAnswer | StrategyFailed, seen: str = "") -> None:
    """Commits the strategy's answer. `seen` is the hash of what it was shown. Raises StrategyFailed."""
    if isinstance(answer, StrategyFailed):
        raise answer
    ledger, book, limits = desk.ledger, desk.ledger.book, desk.profile.limits
    ledger.clear("STRATEGY_FAILED")
    watch_data(desk, day)
    keep_state(desk, day, answer)
    decided = partial(StrategyDecided, day, desk.strategy.label, seen, answer.answer)
    if answer.answer is None:
        ledger.record(decided())
        return
    held = dict.fromkeys([symbol for symbol in book.holdings if book.managed_qty(symbol) > 0], 0.0)
    wanted = held | {symbol: weight for symbol, weight in answer.answer.items() if weight or symbol in held}
    weights, cuts = within_limits(wanted, limits, desk.sectors)
    if desk.profile.file.mode == "review" and trades_needed(
        weights, found, book, desk.calendar.market.qty_step, limits
    ):
        ledger.record(decided(_offer(desk, day, weights, cuts)))
    else:
        ledger.record(decided())
        ledger.record(WeightsSet(day, weights, day, tuple(cuts)))


def _offer(desk: Desk, day: date, weights: Mapping[str, float], cuts: list[str]) -> str:
    """Leaves the weights for the owner's review, and returns the hash of their plan."""
    packet = Packet(
        version=2,
        id=desk.plan_store.next_id(day),
        profile=desk.profile.name,
        decided_at=desk.clock.now(),
        engine=WEIGHTS_ENGINE,
        studies=[],
        notes=cuts[:MAX_NOTES],
    )
    intents = [Weight(action="weight", symbol=symbol, weight=min(weight, 1)) for symbol, weight in weights.items()]
    plan = plan_of(day, packet, intents)
    assert plan
    desk.plan_store.save(packet, plan, for_review=True)
    return digest(plan)


def hash_of(request: StrategyRequest) -> str:
    market = request.market
    hashed = sha256(repr((market.day, market.symbols, list(market.dates), request.book, request.state)).encode())
    for prices in (market.open, market.high, market.low, market.close, market.volume):
        hashed.update(prices.tobytes())
    for fact, found in sorted(market.facts.known.items()):
        hashed.update(repr((fact, found if isinstance(found, str) else found.tolist())).encode())
    return hashed.hexdigest()


class LiveTrader(Struct):
    gateway: Gateway
    result: RunResult
    may_buy: bool

    def read(self) -> AccountState:
        return read_account(self.gateway)

    def sell(self, sales: Sequence[Sale]) -> None:
        self.result.outcomes += sell(self.gateway, *sales)

    def buy(self, targets: Sequence[Target], *, may_cut: bool) -> dict[str, str]:
        gateway, symbols, today = self.gateway, [target.symbol for target in targets], self.gateway.today()
        if not self.may_buy:
            return dict.fromkeys(symbols, "SWITCH")
        if not gateway.broker.venue.applies_splits:
            # Prefetch all the symbols' corporate actions at once. If the feed is down, each buy is refused.
            with suppress(Unavailable):
                gateway.feed.actions(symbols, today, gateway.calendar.shift(today, 1).day)
        buyer = ready_buyer(gateway)
        self.result.outcomes += buy_all(buyer, targets, may_cut=may_cut)
        return buyer.cuts


def follow_weights(gateway: Gateway, result: RunResult, *, may_buy: bool = True) -> None:
    """Trades towards the committed weights, under the account's lease."""
    control = gateway.control()
    if control.switch == "PAUSED" or control.unclear:  # An unreadable STATUS may have been meant as a pause.
        return
    trader = LiveTrader(gateway, result, may_buy and control.switch == "ACTIVE")
    with gateway.batch():
        on_its_own(result.failures, "rebalance", partial(rebalance, gateway, trader))
