"""Puts the profile, today's packets and today's plan on the record, before anything is traded on them."""

from bot.core import events as e
from bot.core.documents import read_document
from bot.core.errors import BadInput, Problem
from bot.core.evidence import Packet, Study, digest
from bot.core.paths import profile_path
from bot.core.plan import Plan
from bot.core.policy import Profile, ProfileFile
from bot.core.ports import Store
from bot.core.text import counted
from bot.research.engine import RISK_VOICES
from bot.routines.approval import take_decisions
from bot.routines.desk import Desk

MAX_FAILURES_KEPT = 12


def adopt(desk: Desk, problems: list[Problem]) -> tuple[Plan | None, Packet | None]:
    """A malformed plan or packet is reported and counts as none, so it cannot hold up an exit."""
    ledger, today = desk.ledger, desk.today()
    if ledger.book.daily.day > today:
        return None, None  # The book has moved on to the next session, and has dropped today's plans.
    try:
        plan, latest = desk.plan_store.todays(today)
        for packet_id in desk.plan_store.packet_ids(today) if latest else ():
            if packet_id not in ledger.book.on(today).packets and (packet := desk.plan_store.packet(packet_id)):
                _record_research(desk, packet_id, packet)
        if desk.profile.file.mode == "review":
            plan = take_decisions(desk, plan)
    except BadInput as error:
        problems.extend(problem for problem in error.problems if problem not in problems)
        ledger.alert("PLAN_INVALID", "", str(error))
        return None, None
    ledger.clear("PLAN_INVALID")
    if plan and (sha256 := digest(plan) if desk.keeps_record else plan.id) != ledger.book.on(today).plan_sha256:
        intents = tuple([(intent.symbol, intent.action) for intent in plan.intents])
        ledger.record(e.PlanAdopted(today, plan.id, sha256, plan.engine, intents))
    return plan, latest


def note_setup(desk: Desk, part: str, value: str) -> None:
    if desk.ledger.book.setup.get(part) != value:
        desk.ledger.record(e.SetupChanged(desk.today(), part, value, part not in desk.ledger.book.setup))


def _record_research(desk: Desk, packet_id: str, packet: Packet) -> None:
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
    sha256 = digest(packet) if desk.keeps_record else ""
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
    """Copies a profile's file that has no mistake, so that a later typo in it cannot stop the exits."""
    content = profile.file.model_dump_json(indent=1, exclude={"agents"}).encode() + b"\n"
    if store.read(path := profile_path(profile.name, "last-profile.json")) != content:
        store.write(path, content)


def last_profile(store: Store, name: str) -> ProfileFile | None:
    """The last good copy. The owner may have tightened a limit since, so it serves for exits and never for buys."""
    content = store.read(path := profile_path(name, "last-profile.json"))
    return read_document(ProfileFile, content, path) if content else None
