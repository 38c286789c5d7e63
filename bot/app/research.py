"""Research on request: proposing a plan now, briefing an outside agent, taking its answer, and checking packets."""

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime
from pathlib import Path

from msgspec import Struct

from bot.app.desks import open_profile
from bot.app.engines import desk_endpoint, lost_key
from bot.core.briefing import Briefing
from bot.core.control import Switch
from bot.core.documents import MAX_BYTES, read_document
from bot.core.errors import BadInput, BullpenError, Problem
from bot.core.events import StrategyDecided
from bot.core.evidence import Packet, Turn
from bot.core.grounding import ungrounded, unknown_sources, wrong_figures
from bot.core.paths import profile_path
from bot.core.plan import Plan
from bot.core.submission import Submission
from bot.routines.desk import Desk
from bot.routines.manual import brief_now, record_plan
from bot.routines.outside import CheckedSubmission, answer, submit_by
from bot.routines.propose import propose


class Proposed(Struct, frozen=True):
    day: date
    packet: Packet
    plan: Plan | None
    refusals: dict[str, str]  # For each buy whose evidence the gateway will refuse, the first fault.


def listen_to_debate(desk: Desk, listener: Callable[[str, Turn], None]) -> bool:
    """Sends each turn of the debate to `listener`, or returns False if no model is used. A missing key fails here."""
    engine, endpoint = desk.engine, desk_endpoint(desk)
    if endpoint is None:
        return False
    if cause := lost_key(desk):
        raise BullpenError(cause)
    endpoint.key()
    from bot.research.model import ModelEngine

    assert isinstance(engine, ModelEngine)
    engine.listener = listener
    return True


def propose_now(desk: Desk, symbols: list[str] | None, *, dry_run: bool) -> tuple[Switch, Proposed | None]:
    """Researches, and stores the packet and the plan. Returns no proposal while PAUSED or with nothing to research."""
    switch, briefing = brief_now(desk, symbols, dry_run=dry_run)
    if briefing is None:
        return switch, None
    packet, plan = propose(desk, briefing)
    record_plan(desk)
    buys = {intent.symbol for intent in plan.intents if intent.action == "buy"} if plan else set()
    faults = {
        study.symbol: wrong_figures(study) + ungrounded(study) for study in packet.studies if study.symbol in buys
    }
    return switch, Proposed(briefing.day, packet, plan, {symbol: each[0] for symbol, each in faults.items() if each})


def decide_now(desk: Desk, symbols: list[str] | None, *, dry_run: bool) -> tuple[Switch, StrategyDecided | None]:
    """Asks a portfolio's strategy and commits its answer, unless the desk is PAUSED or this period is decided."""
    switch, _ = brief_now(desk, symbols, dry_run=dry_run)
    decided = (entry.event for entry in desk.ledger.recorded if type(entry.event) is StrategyDecided)
    return switch, next(decided, None)


def todays_briefing(desk: Desk, symbols: Sequence[str] = ()) -> tuple[Briefing, str, datetime] | None:
    """Today's briefing, its state (`open`, `stale` or `answered`) and the deadline for answering it.

    If `symbols` are given, the briefing holds only their evidence.
    """
    found = desk.plan_store.briefing()
    if not found or found.day < desk.today():
        return None
    deadline, answered = submit_by(desk, found), found.packet_id != desk.plan_store.next_id(found.day)
    known = {dossier.symbol: dossier for dossier in (*found.dossiers, *found.others)}
    if lacking := [symbol for symbol in symbols if symbol not in known]:
        covers = "While it may buy, an outside profile's briefing covers every symbol of policy/instruments.csv."
        raise BadInput(f"The briefing has nothing on {', '.join(lacking)}. {covers}")
    shown = found.model_copy(update={"dossiers": [known[each] for each in symbols] or found.dossiers, "others": []})
    return shown, "answered" if answered else "stale" if desk.clock.now() > deadline else "open", deadline


def extend_briefing(desk: Desk, symbols: Sequence[str]) -> None:
    """Commits a new briefing, with full evidence on these symbols as well as on today's. It needs the desk's keys."""
    if desk.problems:
        raise BadInput(desk.problems)
    desk.store.refresh()
    before = desk.plan_store.briefing()
    kept = [dossier.symbol for dossier in before.dossiers] if before and before.day >= desk.today() else []
    if brief_now(desk, list(dict.fromkeys([*kept, *symbols])), dry_run=False)[0] == "PAUSED":
        raise BadInput("The desk is PAUSED, so no evidence is fetched.")


def submit_plan(desk: Desk, file: Path) -> CheckedSubmission:
    """Checks an outside agent's answer to the briefing, and writes its packet and plan if it breaks no rule."""
    if desk.problems:
        raise BadInput(desk.problems)
    with file.open("rb") as stream:
        submission = read_document(Submission, stream.read(MAX_BYTES + 1), str(file))
    briefing = desk.plan_store.briefing()
    if not briefing or briefing.day < desk.today():
        raise BadInput("There is no briefing for today to answer. Pull, and run `bullpen briefing`.")
    if submission.briefing != briefing.packet_id:
        cause = f"it answers briefing {submission.briefing}, but the latest is {briefing.packet_id}"
        raise BadInput(Problem(str(file), 0, cause, "Run `bullpen briefing`, and answer that one."))
    made = answer(desk, briefing, submission)
    if not made.violations:
        desk.plan_store.save(made.packet, made.plan)
    return made


def append_packet(desk: Desk, file: Path) -> Packet:
    packet = read_checked(file)
    if not isinstance(packet, Packet):
        raise BadInput(Problem(str(file), 0, "this is a plan, not a packet"))
    try:
        wanted = (desk.profile.name, desk.plan_store.next_id(date.fromisoformat(packet.id[:10])))
    except ValueError:
        raise BadInput(Problem(str(file), 0, f"id: {packet.id[:10]!r} is not a date such as 2025-03-31")) from None
    if (packet.profile, packet.id) != wanted:
        cause = f"the packet is {packet.id} of {packet.profile}"
        raise BadInput(Problem(str(file), 0, cause, f"The next one of {wanted[0]} must have the id {wanted[1]}."))
    desk.plan_store.save(packet, None)
    desk.store.commit(f"{desk.profile.name}: append packet {packet.id}")
    return packet


def latest_files(root: Path, profile: str) -> list[Path]:
    """The paths of the profile's latest research packet and, if there is one, of the plan made from it."""
    home = root / profile_path(open_profile(root, profile, fetch=False).profile.name)
    packets = sorted(home.glob("packets/*.json"), key=lambda path: (path.name[:10], len(path.name), path.name))[-1:]
    return [*packets, *(plan for packet in packets if (plan := home / "plans" / packet.name).is_file())]


def read_checked(file: Path) -> Packet | Plan:
    with file.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    if re.search(rb'"(intents|packet_sha256)"\s*:', content):
        return read_document(Plan, content, str(file))
    packet = read_document(Packet, content, str(file))
    faults = []
    for study in packet.studies:
        own = {source.sha256() for source in study.sources}
        faults += [f"{study.symbol} cites {name}, which it does not hold" for name in unknown_sources(study, own)]
        faults += wrong_figures(study)
        faults += ungrounded(study) if study.assessment and study.assessment.rating == "candidate" else []
    if faults:
        raise BadInput(Problem(str(file), 0, fault, "A buy that rests on it would be refused.") for fault in faults)
    return packet
