"""Records the profile, today's research packets and today's plan, before anything is traded on them."""

from bot.core import events as e
from bot.core.documents import read_document
from bot.core.errors import BadInput, Problem
from bot.core.evidence import Packet, Study, digest
from bot.core.paths import profile_path
from bot.core.plan import Plan, Weight
from bot.core.policy import Profile, ProfileFile
from bot.core.ports import Store
from bot.core.text import counted
from bot.research.engine import RISK_VOICES
from bot.routines.approval import take_decisions
from bot.routines.desk import Desk

MAX_FAILURES_KEPT = 12


def adopt(desk: Desk, problems: list[Problem]) -> tuple[Plan | None, Packet | None]:
    """Records and returns today's plan and packet. A malformed one is reported and ignored, so exits still run."""
    ledger, today = desk.ledger, desk.today()
    if ledger.book.daily.day > today:
        return None, None  # The book has moved on to the next session, and has dropped today's plans.
    try:
        plan, latest = desk.plan_store.todays(today)
        for packet_id in desk.plan_store.packet_ids(today) if latest and not desk.is_portfolio else ():
            if packet_id not in ledger.book.on(today).packets and (packet := desk.plan_store.packet(packet_id)):
                record_research(desk, packet_id, packet, digest(packet))
        if desk.profile.file.mode == "review":
            plan = take_decisions(desk, plan)
        is_new = plan and digest(plan) != ledger.book.on(today).plan_sha256
        if plan and is_new:
            _check_proposer(desk, plan)
    except BadInput as error:
        problems.extend(problem for problem in error.problems if problem not in problems)
        ledger.alert("PLAN_INVALID", "", str(error))
        return None, None
    ledger.clear("PLAN_INVALID")
    if plan and is_new:
        record_adoption(desk, plan)
        if weights := {intent.symbol: intent.weight for intent in plan.intents if isinstance(intent, Weight)}:
            ledger.record(e.WeightsSet(today, weights, today, tuple(latest.notes if latest else ())))
    if desk.is_portfolio:  # Only the weights in the ledger are traded, whatever plan was adopted earlier today.
        return None, None
    return None if plan and plan.claims_strategy else plan, latest


def _check_proposer(desk: Desk, plan: Plan) -> None:
    """Raises BadInput if the plan is not from the source, strategy or research, that the committed policy names."""
    if desk.is_portfolio and digest(plan) != desk.ledger.book.plan_for_review:
        cause = f"{desk.profile.name} holds its strategy's weights, and the strategy did not make this plan"
    elif not desk.is_portfolio and plan.claims_strategy:
        cause = f"the plan claims to be a strategy's, but the policy has {desk.profile.name} trade on research"
    else:
        return
    raise BadInput(Problem(desk.plan_store.path("plans", plan.id), 0, cause, "Remove the file."))


def record_adoption(desk: Desk, plan: Plan) -> None:
    intents = tuple([(intent.symbol, intent.action) for intent in plan.intents])
    desk.ledger.record(e.PlanAdopted(desk.today(), plan.id, digest(plan), plan.engine, intents))


def note_setup(desk: Desk, part: str, value: str) -> None:
    if desk.ledger.book.setup.get(part) != value:
        desk.ledger.record(e.SetupChanged(desk.today(), part, value, part not in desk.ledger.book.setup))


def record_research(desk: Desk, packet_id: str, packet: Packet, sha256: str) -> None:
    ledger = desk.ledger
    turns = [(f"{study.symbol} ", turn) for study in packet.studies for turn in study.turns]
    turns += [("", turn) for turn in packet.turns]
    failures = [f"{symbol}{turn.role}: {turn.summary}" for symbol, turn in turns if turn.stance == "failed"]
    stops = packet.dropped | _awaiting_review(desk, packet_id)
    findings = tuple([_finding(study, stops.get(study.symbol, "")) for study in packet.studies])
    note_setup(desk, "model", packet.engine)
    if packet.prompts:
        note_setup(desk, "prompts", packet.prompts)
    spent = packet.usage.model_dump() if packet.usage else {}
    details = (packet.engine, findings, tuple(failures[:MAX_FAILURES_KEPT]), tuple(packet.notes))
    voices: dict[str, str] = {turn.role: turn.stance for turn in packet.turns if turn.role in RISK_VOICES}
    ledger.record(e.Researched(desk.today(), packet_id, sha256, *details, **spent, risk_stances=voices))
    if failures:
        text = f"{counted(len(failures), 'role')} gave no valid answer. The first: {failures[0]}"
        ledger.alert("RESEARCH_FAILED", "", text)
    elif packet.studies:
        ledger.clear("RESEARCH_FAILED")
    for query, answer in packet.answers.items():
        if query not in ledger.book.answered:
            ledger.record(e.QueryAnswered(query, answer))


def _awaiting_review(desk: Desk, plan_id: str) -> dict[str, str]:
    """The funnel's code for each buy in a plan for review. It stands until the plan is adopted or vetoed."""
    try:
        plan = desk.plan_store.plan(plan_id, pending=True) if desk.profile.file.mode == "review" else None
    except BadInput:  # The publish step reports the damaged file.
        plan = None
    return {intent.symbol: "NOT_MERGED" for intent in plan.intents if intent.action == "buy"} if plan else {}


def _finding(study: Study, stopped_by: str) -> e.Finding:
    stances: dict[str, str] = {turn.role: turn.stance for turn in study.turns if turn.stance != "unavailable"}
    if view := study.assessment:
        return e.Finding(study.symbol, view.rating, view.confidence, view.review_date, stances, stopped_by)
    return e.Finding(study.symbol, "failed" if stances else "unavailable", None, None, stances)


def keep_profile(store: Store, profile: Profile) -> None:
    """Stores a copy of a valid profile, so that a later typo in its file cannot stop the exits."""
    content = profile.file.model_dump_json(indent=1, exclude={"agents", "params"}).encode() + b"\n"
    if store.read(path := profile_path(profile.name, "last-profile.json")) != content:
        store.write(path, content)


def last_profile(store: Store, name: str) -> ProfileFile | None:
    """Returns the last valid copy of a profile. It is used only for exits, as a limit may have been tightened since."""
    content = store.read(path := profile_path(name, "last-profile.json"))
    return read_document(ProfileFile, content, path) if content else None
