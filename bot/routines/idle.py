"""Decides which wake-ups a portfolio can skip, since each one costs GitHub Actions minutes."""

from bot.core.errors import StrategyFailed
from bot.core.switch import unrecorded_switch, written_control
from bot.routines.approval import decision_waiting
from bot.routines.desk import Desk
from bot.routines.timetable import Window


def is_at_rest(desk: Desk) -> bool:
    """Whether the desk is a portfolio with no stop, no loss cut and nothing to trade, so no price can require a run."""
    book, limits = desk.ledger.book, desk.profile.limits
    if limits.trailing_stop_pct or limits.loss_cut_pct or book.weights or book.exits or book.unfinished():
        return False
    try:
        return not desk.problems and desk.is_portfolio and book.setup.get("strategy") == desk.strategy.label
    except StrategyFailed:
        return False


def is_needless(desk: Desk, window: Window) -> bool:
    """Whether a routine can be skipped. Only on the built-in broker, as elsewhere a split needs a sale beforehand."""
    if window.routine not in ("premarket", "open", "midday") or desk.profile.file.broker != "local":
        return False
    return is_at_rest(desk) and (
        window.routine == "midday" or not desk.strategy.is_due(desk.ledger.book.decided_on, window.session.day)
    )


def can_wait(desk: Desk) -> bool:
    """Whether this wake-up can skip the portfolio without delaying any trade or request."""
    if not is_at_rest(desk) or _has_word_from_owner(desk):
        return False
    agenda = desk.timetable.agenda(desk.ledger.book, desk.clock.now())
    needed = [window for window in (*agenda.missed, *agenda.due) if not is_needless(desk, window)]
    # The strategy sees the same closes at the open as before it, so one job can both decide and trade.
    is_early = desk.profile.file.mode == "auto" and not agenda.missed
    return not needed or (is_early and [window.routine for window in needed] == ["premarket"])


def _has_word_from_owner(desk: Desk) -> bool:
    book, name, control = desk.ledger.book, desk.profile.name, written_control(desk.store)
    if unrecorded_switch(desk.store, name) or decision_waiting(desk):
        return True
    has_sale = any(sale.profile == name and sale.id not in book.requests for sale in control.sales)
    return has_sale or any(query not in book.answered for query in control.queries)
