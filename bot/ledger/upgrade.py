"""Brings a line of an earlier version up to date as it is read, so that nothing else knows of versions."""

from decimal import Decimal

from msgspec.structs import replace

from bot.core import events as e
from bot.core.plan import WEIGHTS_ENGINE

# Version 2 recorded a strategy's weight as a debate, with a made-up finding and this target.
_NO_TARGET = Decimal(10**9)


def upgraded(entry: e.Entry) -> e.Entry:
    event = entry.event
    if type(event) is e.SplitApplied:
        changes = {event.symbol: event.added_qty}
        return replace(entry, event=e.Reorganized((event.id,), event.executed_at, "split", event.symbol, changes))
    if type(event) is e.SplitMissed and entry.v == 1:
        return replace(entry, event=replace(event, distorts=True))
    if type(event) is e.Researched and event.engine == WEIGHTS_ENGINE:
        return replace(entry, event=replace(event, findings=()))
    if type(event) is e.BuyJudged and event.thesis and event.thesis.target == _NO_TARGET:
        facts, exposure = event.facts, event.facts.exposure
        value = (exposure.position or 0) + facts.qty * (facts.ask or 0)
        facts = replace(facts, plan=None, weight=float(value / exposure.equity) if exposure.equity else 0.0)
        return replace(entry, event=replace(event, facts=facts, thesis=None))
    return entry
