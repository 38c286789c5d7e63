"""Judges stored verdicts again under another policy. Each was stored with its facts, so this needs no key."""

from datetime import date, timedelta

from msgspec.structs import replace

from bot.core.events import BuyJudged
from bot.core.facts import BuyFacts, Violation
from bot.core.policy import Policy
from bot.core.ports import Store
from bot.ledger.history import History
from bot.reports.preview import LOOK_BACK_DAYS, Flip
from bot.risk.buying import judge_buy


def rejudge(store: Store, old: Policy, new: Policy, today: date) -> tuple[int, list[Flip]]:
    """How many verdicts there were, and those that this change would turn round, newest first."""
    since, count, flips = today - timedelta(days=LOOK_BACK_DAYS), 0, []
    for name in sorted(old.profiles.keys() & new.profiles.keys()):
        for entry in History(store, name).whole().entries():
            if not isinstance(verdict := entry.event, BuyJudged) or verdict.day < since:
                continue
            count += 1
            facts = verdict.facts
            before = judge_buy(facts, old.profiles[name].limits)
            after = judge_buy(_with_listing(facts, name, old, new), new.profiles[name].limits)
            # A verdict that an earlier change has already turned round is not this change's doing.
            if bool(verdict.violations) == bool(before) != bool(after):
                flips.append(_flip(name, verdict, after))
    return count, sorted(flips, key=lambda flip: flip.day, reverse=True)


def _with_listing(facts: BuyFacts, name: str, old: Policy, new: Policy) -> BuyFacts:
    before, after = (policy.universe.instruments.get(facts.symbol) for policy in (old, new))
    if (before and before.kind) == (after and after.kind):
        return facts
    needs_earnings = new.universe.needs_earnings(facts.symbol, new.profiles[name].market)
    return replace(facts, approved=after is not None, needs_earnings=needs_earnings)


def _flip(profile: str, verdict: BuyJudged, violations: tuple[Violation, ...]) -> Flip:
    rules = tuple(map(str, violations or verdict.violations))
    return Flip(profile, verdict.day, verdict.facts.symbol, verdict.facts.qty, not violations, rules)
