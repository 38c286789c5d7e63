"""Runs the owner's probe on a symbol that the desk has no other interest in."""

from bot.core.errors import BadInput
from bot.core.market import STOCKS
from bot.gateway.probe import Probe, candidates, probe
from bot.gateway.repair import reconcile
from bot.routines.adopt import adopt
from bot.routines.desk import Desk
from bot.routines.guard import Rounds, settle, sweep


def probe_now(desk: Desk) -> tuple[Probe, Rounds]:
    if desk.calendar.market is not STOCKS:
        raise BadInput("The probe trades one share, so it is for stock profiles.")
    rounds = Rounds()
    with desk.gateway("probe") as gateway:
        found, issues = reconcile(gateway)
        plan, _ = adopt(desk, rounds.problems)
        busy = {*found.view.positions, *(order.symbol for order in found.view.orders)}
        busy |= {intent.symbol for intent in plan.intents} if plan else set()
        dated = candidates(desk.universe, desk.profile.limits, desk.calendar, desk.clock.now())
        if not (symbols := [symbol for symbol in dated if symbol not in busy]):
            raise BadInput("The probe needs an approved symbol with an earnings date that is neither held nor planned.")
        result = probe(gateway, symbols)
        if result.violations:
            settle(gateway, issues, rounds)
        else:
            sweep(gateway, rounds)
    return result, rounds
