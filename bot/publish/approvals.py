"""Review mode on GitHub: a pending plan becomes a pull request, which is merged, closed as a veto, or expires."""

from datetime import datetime

import msgspec

from bot.core.events import PlanVetoed
from bot.core.evidence import Packet
from bot.core.notify import GitHub, PullRequest
from bot.core.plan import MAX_INTENTS, Plan
from bot.publish.context import Publisher, open_pull
from bot.publish.outbox import Review
from bot.publish.pull_requests import rejected_by, show
from bot.reports.comments import plan_lines, rebalance_review_body, review_body
from bot.reports.exits import planned_levels
from bot.reports.rebalances import strategy_held
from bot.routines.approval import Veto, deadline, local_time, veto_folder
from bot.routines.desk import Desk


def branch_of(profile: str, plan_id: str) -> str:
    return f"bullpen/plan/{profile}/{plan_id}"


def unsettled(publisher: Publisher, desk: Desk) -> list[str]:
    """The ids of plans that have no pull request yet, or whose pull request was open when last seen."""
    reviews = publisher.outbox.reviews
    new = [each for each in desk.plan_store.pending_ids() if each not in reviews and publisher.is_recent(each)]
    return [*(plan_id for plan_id, review in reviews.items() if not review.settled), *new]


def sync_review(publisher: Publisher, desk: Desk, github: GitHub, plan_id: str) -> None:
    reviews, branch = publisher.outbox.reviews, branch_of(publisher.profile, plan_id)
    plan, packet = desk.plan_store.plan(plan_id, pending=True), desk.plan_store.packet(plan_id)
    pull = github.pull(reviews[plan_id].pull) if plan_id in reviews else github.pull_from(branch)
    due = deadline(desk.profile, packet, plan.day) if plan and packet else None
    if plan and packet and due and due > desk.clock.now():
        pull = pull or _offer(desk, github, plan, packet, due)
        if pull.open and plan_id not in reviews:
            lines, book = plan_lines(plan, desk.ledger.book), desk.ledger.book
            if lines[MAX_INTENTS:]:
                lines[MAX_INTENTS:] = [f"And {len(lines) - MAX_INTENTS} more, with smaller changes or none."]
            what = f"A rebalance of {strategy_held(book)}" if plan.claims_strategy else f"Plan {plan_id}"
            publisher.notify(f"📝 {what} waits for you until {local_time(desk, due)}", lines, pull.url)
            publisher.said.append(f"Offered plan {plan_id} at {pull.url}")
        if pull.open:
            reviews[plan_id] = Review(pull.number)
            return
    if pull:
        _settle(publisher, desk, github, pull, plan_id, plan, due)
        github.delete_branch(branch)
    elif due and not desk.plan_store.plan(plan_id):
        publisher.notify(f"Plan {plan_id} expired before it could be offered for review")
    reviews[plan_id] = Review(pull.number if pull else 0, settled=True)
    for old in [each for each, review in reviews.items() if review.settled and not publisher.is_recent(each)]:
        del reviews[old]


def _offer(desk: Desk, github: GitHub, plan: Plan, packet: Packet, due: datetime) -> PullRequest:
    """Opens a pull request that adds only the plan's file. The plan's research packet is on main already."""
    name, plans = desk.profile.name, desk.plan_store
    content = desk.store.read(plans.path("pending", plan.id)) or b""
    branch, title = branch_of(name, plan.id), f"{name}: plan {plan.id}"
    commit = github.put_branch(branch, {plans.path("plans", plan.id): content.decode()}, title)
    until = local_time(desk, due)
    if plan.claims_strategy:
        body = rebalance_review_body(plan, packet, desk.ledger.book, until)
    else:
        body = review_body(plan, packet, planned_levels(plan, desk.profile.limits, desk.ledger.book), until)
    pull = open_pull(github, branch, f"{title}, until {until}", body)
    show(github, pull.number, "This adds only the plan above.", commit)
    return pull


def _settle(
    publisher: Publisher,
    desk: Desk,
    github: GitHub,
    pull: PullRequest,
    plan_id: str,
    plan: Plan | None,
    due: datetime | None,
) -> None:
    if plan is None or due is None:
        outcome = "" if pull.merged_at else "This plan or its packet is no longer on the default branch."
    elif pull.merged_at:
        merged, expired = local_time(desk, pull.merged_at), local_time(desk, due)
        late = f"This was merged at {merged}, after its packet expired at {expired}, so it makes no order."
        outcome = late if pull.merged_at > due else ""
    elif pull.closed_at and pull.closed_at <= due:
        by = github.closed_by(pull.number) or rejected_by(github, pull.number) or "a /reject comment"
        _hand_over_veto(publisher, plan, by)
        outcome = "This plan is vetoed, and the ledger will say so. Stops and exits go on."
    else:
        outcome = f"This plan expired unapproved at {local_time(desk, due)}, and makes no order."
    if outcome:
        github.comment(pull.number, "outcome", outcome)
        publisher.said.append(f"{pull.url}: {outcome}")
    if pull.open:
        github.close_pull(pull.number)
        publisher.notify(f"Plan {plan_id} was not approved in time", url=pull.url)


def _hand_over_veto(publisher: Publisher, plan: Plan, by: str) -> None:
    event = PlanVetoed(plan.day, plan.id, by, tuple((intent.symbol, intent.action) for intent in plan.intents))
    publisher.store.write(
        f"{veto_folder(publisher.profile)}/{plan.id}.json", msgspec.json.encode(Veto(1, event)) + b"\n"
    )
