"""Describes what a change to the policy or control.md loosens or tightens, and which past buy verdicts it flips."""

from collections.abc import Iterator, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from bot.core.calendar import Calendar
from bot.core.control import EVERYTHING, Control
from bot.core.events import BuyJudged
from bot.core.facts import BuyFacts, Violation
from bot.core.league import OF_LEAGUE
from bot.core.market import Earnings, Instrument
from bot.core.money import plain
from bot.core.policy import OFF, Policy, Profile, dotted
from bot.core.ports import Store
from bot.ledger.history import History
from bot.reports.preview import LOOK_BACK_DAYS, Change, Direction, Flip
from bot.risk.buying import judge_buy
from bot.risk.caps import largest_position
from bot.risk.earnings import earnings_violation

# Settings where a lower value is looser. For every other limit, and for `position_pct`, a higher value is looser.
_LESS_IS_LOOSER = ("limits.cash_floor_pct", "agents.min_confidence")
_LOOSEST = {"mode": "auto", "trust_feed": True, "enabled": True}
_SWITCHES = {
    "PAUSED": "No order is sent, so there are no exits and no stop repairs either.",
    "RISK_OFF": "Exits and stop repairs run; buys do not.",
    "ACTIVE": "Buys, exits and stop repairs all run.",
}


def policy_changes(old: Policy, new: Policy, now: datetime) -> Iterator[Change]:
    for name in sorted(old.profiles.keys() | new.profiles.keys()):
        yield from _profile(name, old.profiles.get(name), new.profiles.get(name))
    for symbol, before, after in _differences(old.universe.instruments, new.universe.instruments):
        if before is None:
            yield Change("loosens", _approval(new, symbol, now))
        else:
            yield from _instrument(symbol, before, after)
    for symbol, before, after in _differences(old.universe.earnings or {}, new.universe.earnings or {}):
        yield from _earnings(symbol, before or [], after or [])


def control_changes(old: Control, new: Control) -> Iterator[Change]:
    if old.switch != new.switch:
        order = list(_SWITCHES)
        looser = order.index(new.switch) > order.index(old.switch)
        yield Change(_direction_of(looser), f"The switch: {old.switch} → {new.switch}. {_SWITCHES[new.switch]}")
    before, after = _lines(old), _lines(new)
    yield from (Change(direction, text) for text, direction in after.items() if text not in before)
    for text, direction in before.items():
        if text not in after:
            yield Change("tightens" if direction == "loosens" else "other", f"Removed: {text}")


def rejudge(store: Store, old: Policy, new: Policy, today: date) -> tuple[int, list[Flip]]:
    """Rejudges recent buys under the new policy. Returns their count, and the verdicts that flip, newest first."""
    since, count, flips = today - timedelta(days=LOOK_BACK_DAYS), 0, []
    for name in sorted(old.profiles.keys() & new.profiles.keys()):
        for entry in History(store, name).whole().entries():
            if not isinstance(verdict := entry.event, BuyJudged) or verdict.day < since:
                continue
            count += 1
            facts = verdict.facts
            before = judge_buy(facts, old.profiles[name].limits)
            after = judge_buy(_with_listing(facts, name, old, new), new.profiles[name].limits)
            # Only count a verdict that the old policy upholds. Otherwise an earlier change flipped it, not this one.
            if bool(verdict.violations) == bool(before) != bool(after):
                flips.append(_flip(name, verdict, after))
    return count, sorted(flips, key=lambda flip: flip.day, reverse=True)


def _lines(control: Control) -> dict[str, Direction]:
    loosening = [f"{name}: the drawdown breaker measures from {day}." for name, day, _ in control.resets]
    loosening += [f"{name}: the broker's side of {issue} is accepted." for name, issue, _ in control.acks]
    for name, symbol, _ in control.handovers:
        which = "all your own holdings" if symbol == EVERYTHING else f"your own holdings of {symbol}"
        loosening.append(f"{name}: the desk may sell {which}.")
    prose = [*(f"NOTE: {note}" for note in control.notes), *(f"QUERY: {query}" for query in control.queries)]
    prose += [f"SELL: {sale.id}" for sale in control.sales]
    return {text: "other" if text in prose else "loosens" for text in (*loosening, *prose)}


def _profile(name: str, old: Profile | None, new: Profile | None) -> Iterator[Change]:
    if old is None or new is None:
        gone = "is removed. Whatever it holds gets no more exits or stop repairs."
        yield Change("loosens", f"{name} {'is a new profile, with limits of its own.' if new else gone}")
        return
    for key, before, after in _differences(_settings(old), _settings(new)):
        text = f"{name}: {key.removeprefix('limits.')} {_shown(before)} → {_shown(after)}"
        yield Change(_direction(key, before, after), text)
    (was, _), (now, cap) = largest_position(old.limits), largest_position(new.limits)
    if was != now:
        move = f"from {float(was):.4g}% to {float(now):.4g}% of equity"
        yield Change(_direction_of(now > was), f"{name}: so the largest position goes {move}, bound by {cap}")


def _settings(profile: Profile) -> dict[str, Any]:
    return dict(dotted(profile.file.model_dump() | {"agents": profile.agents.model_dump()}))


def _direction(key: str, before: Any, after: Any) -> Direction:
    if key in _LOOSEST:
        return _direction_of(after == _LOOSEST[key])
    if key.startswith("limits.") and OFF in (before, after):
        return _direction_of(after == OFF)
    # With provider "none", buys need no debate and no evidence, which is looser.
    if key == "agents.provider" and "none" in (before, after):
        return _direction_of(after == "none")
    # Following a league entrant hands its author control of the profile.
    if key == "agents.strategy" and after.startswith(OF_LEAGUE):
        return "loosens"
    if key in _LESS_IS_LOOSER:
        return _direction_of(after < before)
    return _direction_of(after > before) if key.startswith("limits.") or key == "agents.position_pct" else "other"


def _approval(policy: Policy, symbol: str, now: datetime) -> str:
    market = policy.universe.instruments[symbol].market
    found = [
        earnings_violation(policy.universe, profile.limits, Calendar(market), symbol, now)
        for profile in policy.profiles.values()
        if profile.market is market and profile.file.enabled
    ]
    if found and all(found):
        return f"{symbol} is approved, but cannot be bought yet. {found[0]}"
    return f"{symbol} may now be bought."


def _instrument(symbol: str, old: Instrument, new: Instrument | None) -> Iterator[Change]:
    if new is None:
        yield Change("tightens", f"{symbol} may no longer be bought.")
        return
    if old.kind != new.kind:
        rule = "needs an earnings date" if new.kind == "stock" else "needs no earnings date"
        yield Change(_direction_of(new.kind != "stock"), f"{symbol} becomes a {new.kind}, which {rule}.")
    if old.sector != new.sector:
        yield Change("other", f"{symbol} counts towards {new.sector} instead of {old.sector}.")


def _earnings(symbol: str, old: list[Earnings], new: list[Earnings]) -> Iterator[Change]:
    before, after = ({str(record.day) for record in records} for records in (old, new))
    added, removed = ", ".join(sorted(after - before)), ", ".join(sorted(before - after))
    if added:
        instead = f" instead of {removed}" if removed else ""
        yield Change("loosens", f"{symbol} is trusted to report on {added}{instead}.")
    elif removed:
        # If a date is removed and a later one remains, the desk could buy just before the removed one.
        looser = bool(after) and max(after) > min(before - after)
        yield Change(_direction_of(looser), f"{symbol} loses its earnings date {removed}.")
    else:
        yield Change("other", f"{symbol} keeps its earnings date, with a new source or time of verification.")


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    return ((key, old.get(key), new.get(key)) for key in {**old, **new} if old.get(key) != new.get(key))


def _direction_of(looser: bool) -> Direction:
    return "loosens" if looser else "tightens"


def _shown(value: object) -> str:
    if isinstance(value, Decimal):
        return plain(value)
    return "not set" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _with_listing(facts: BuyFacts, name: str, old: Policy, new: Policy) -> BuyFacts:
    before, after = (policy.universe.instruments.get(facts.symbol) for policy in (old, new))
    if (before and before.kind) == (after and after.kind):
        return facts
    needs_earnings = new.universe.needs_earnings(facts.symbol, new.profiles[name].market, new.profiles[name].limits)
    return replace(facts, approved=after is not None, needs_earnings=needs_earnings)


def _flip(profile: str, verdict: BuyJudged, violations: tuple[Violation, ...]) -> Flip:
    rules = tuple(map(str, violations or verdict.violations))
    return Flip(profile, verdict.day, verdict.facts.symbol, verdict.facts.qty, not violations, rules)
