"""Posts each plan as one GitHub comment, and updates it as the gateway accepts or refuses the plan's trades."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from bot.analytics.ownership import with_own_trades
from bot.core.calendar import DAY
from bot.core.errors import BadInput
from bot.core.events import Entry, PlanAdopted
from bot.core.notify import GitHub
from bot.core.plan import WEIGHTS_ENGINE
from bot.publish.context import Publisher
from bot.publish.outbox import fingerprint
from bot.reports.comments import plan_comment, rebalance_comment, verdict_comment
from bot.reports.exits import planned_levels
from bot.reports.rebalances import strategy_held
from bot.reports.timeline import Item, timeline
from bot.routines.desk import Desk

STANDING_ISSUE = (
    "Each plan or rebalance is posted here, with its reasons and what came of it. Subscribe to follow them.\n\n"
    "The comments only show them. What counts is committed under `memory/{profile}/`."
)


def post_plans(publisher: Publisher, desk: Desk, github: GitHub) -> None:
    """Posts each recent plan's results on its review pull request, or else on the profile's issue for plans."""
    outbox = publisher.outbox
    outbox.plans = {plan_id: mark for plan_id, mark in outbox.plans.items() if publisher.is_recent(plan_id)}
    for adopted, entries in _adoptions(publisher, desk):
        plan_id, verdicts = adopted.plan_id, _verdicts(desk, adopted, entries)
        pull = review.pull if (review := outbox.reviews.get(plan_id)) else 0
        body = verdict_comment(verdicts) if pull else _whole_plan(desk, plan_id, entries, verdicts)
        _post(publisher, github, plan_id, body, pull, entries[0].at)
    days = timeline(publisher.entries, desk.calendar, publisher.profile) if strategy_held(desk.ledger.book) else []
    for day in (each for each in days if each.rebalance and publisher.is_recent(str(each.day))):
        item = next(each for each in day.items if each.kind == "rebalance")
        pull = max((each.pull for name, each in outbox.reviews.items() if name.startswith(str(day.day))), default=0)
        body = rebalance_comment(publisher.profile, day.day, item)
        _post(publisher, github, f"{day.day}-rebalance", body, pull, desk.calendar.at(day.day))


def _post(publisher: Publisher, github: GitHub, plan_id: str, body: str, pull: int, made: datetime) -> None:
    if body and fingerprint(body) != publisher.outbox.plans.get(plan_id):
        number = pull or _standing_issue(publisher, github)
        url = github.comment(number, f"plan:{publisher.profile}:{plan_id}", body, since=made - DAY)
        publisher.outbox.plans[plan_id] = fingerprint(body)
        publisher.said.append(f"Posted plan {plan_id} at {url}")


def _adoptions(publisher: Publisher, desk: Desk) -> Iterator[tuple[PlanAdopted, list[Entry]]]:
    """Each recently adopted plan, with the ledger entries of its day up to the next plan's adoption."""
    found: dict[str, tuple[PlanAdopted, list[Entry]]] = {}
    latest = ""
    for entry in publisher.entries:
        if isinstance(event := entry.event, PlanAdopted) and publisher.is_recent(event.plan_id):
            latest = event.plan_id
            found[latest] = (event, [*found.get(latest, (event, []))[1], entry])
        elif latest and desk.calendar.day_of(entry.at) <= found[latest][0].day:
            found[latest][1].append(entry)
    yield from (each for each in found.values() if each[0].engine != WEIGHTS_ENGINE)


def _verdicts(desk: Desk, adopted: PlanAdopted, entries: Sequence[Entry]) -> list[Item]:
    symbols = {symbol for symbol, _ in adopted.intents}
    days = timeline(with_own_trades(desk.ledger, entries), desk.calendar, desk.profile.name)
    items = [item for day in days for item in day.items if item.symbol in symbols]
    # A buy's reasons are dropped from its details, since the posted plan already shows them.
    return [replace(item, details=item.sale_details) if item.kind == "bought" else item for item in items]


def _whole_plan(desk: Desk, plan_id: str, entries: Sequence[Entry], verdicts: Sequence[Item]) -> str:
    """The comment for a plan. Empty if the plan's file is gone or damaged, so that the old comment is kept."""
    try:
        if not (plan := desk.plan_store.plan(plan_id)):
            return ""
        sales = planned_levels(plan, desk.profile.limits, desk.ledger.book, entries)
        return plan_comment(plan, desk.plan_store.packet(plan_id), sales, verdicts)
    except BadInput:
        return ""


def _standing_issue(publisher: Publisher, github: GitHub) -> int:
    key = f"plans:{publisher.profile}"
    found = next((issue for issue in github.issues() if issue.key == key), None)
    return (
        found or github.open_issue(key, f"{publisher.profile}: plans", STANDING_ISSUE.format(profile=publisher.profile))
    ).number
