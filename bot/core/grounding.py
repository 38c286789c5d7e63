"""Checks a study's numbers against its sources, and its sources against what code fetched."""

from collections.abc import Container, Iterable
from math import isclose
from typing import TypeVar, cast

from bot.core.evidence import Assessment, Packet, Study, Turn
from bot.core.labels import Evidence
from bot.core.plan import WEIGHTS_ENGINE, Buy, Exit, Intent, Trim

INVALIDATION = "the invalidation"
MAX_FAULTS = 8
SomeIntent = TypeVar("SomeIntent", bound=Intent)


def unknown_sources(study: Study, fetched: Container[str]) -> list[str]:
    """Returns the ids of the study's sources that code did not fetch, or that were altered since."""
    forged = {source.id for source in study.sources if source.symbol != study.symbol or source.sha256() not in fetched}
    cited = {claim.source for turn in study.turns for claim in turn.claims}
    return sorted(forged | (cited - {source.id for source in study.sources}))


def wrong_figures(study: Study) -> list[str]:
    sources = {source.id: source.figures for source in study.sources}
    wrong = []
    for turn in study.turns:
        for claim in turn.claims:
            if (figures := sources.get(claim.source)) is None:
                continue
            for name, stated in claim.figures.items():
                actual = figures.get(name)
                # A figure that was only rounded passes.
                if actual is None or not isclose(stated, actual, rel_tol=0.005, abs_tol=0.05):
                    has = "no such figure" if actual is None else f"{actual:g}"
                    wrong.append(f"{turn.role} gave {name} as {stated:g}, but {claim.source} has {has}")
    return wrong


def ungrounded(study: Study) -> list[str]:
    """The numbers in the claims, the thesis and the invalidation that no source bears out."""
    faults = []
    texts: list[tuple[str, str]] = [(turn.role, claim.text) for turn in study.turns for claim in turn.claims]
    if not any(claim.source == source.id for turn in study.turns for claim in turn.claims for source in study.sources):
        faults.append(f"no claim cites a source of {study.symbol}")
    if view := study.assessment:
        texts += [("the thesis", view.thesis), (INVALIDATION, view.invalidation)]
    return (faults + unsupported(study, texts))[:MAX_FAULTS]


def unsupported(study: Study, texts: Iterable[tuple[str, str]]) -> list[str]:
    """Returns a complaint for each number that the evidence lacks. Each text comes with its place, as "a claim"."""
    evidence = Evidence(study.sources)
    faults = (
        f"{where} states {number}, which no source of {study.symbol} has"
        for where, text in texts
        for number in evidence.invented(text, is_condition=where == INVALIDATION)
    )
    return list(dict.fromkeys(faults))


def is_by_code(packet: Packet) -> bool:
    """Whether code, and not a model, wrote the packet's prose. Code's own numbers need no labels."""
    return packet.engine in ("heuristic", WEIGHTS_ENGINE)


def labelled_study(study: Study) -> Study:
    """The study with each number in its prose labelled afresh from its own sources."""
    evidence = Evidence(study.sources)
    turns = [labelled_turn(turn, evidence) for turn in study.turns]
    view = study.assessment and _labelled_view(study.assessment, evidence)
    return study.model_copy(update={"turns": turns, "assessment": view})


def readable(packet: Packet) -> Packet:
    """Returns the packet with its labels made afresh, since an old one has none and a hand-made one may forge them."""
    if is_by_code(packet):
        return packet
    # The trader and risk roles also saw the holdings, which no packet stores, so their stored labels are kept.
    evidence = Evidence([source for study in packet.studies for source in study.sources])
    turns = [labelled_turn(turn, evidence, keep=True) for turn in packet.turns]
    return packet.model_copy(update={"studies": [labelled_study(study) for study in packet.studies], "turns": turns})


def readable_intent(intent: SomeIntent, packet: Packet | None) -> SomeIntent:
    """Returns a plan's intent with its numbers labelled. Without the packet, an unlabelled number is unverified."""
    if packet and is_by_code(packet):
        return intent
    study = packet.study(intent.symbol) if packet else None
    evidence, texts = Evidence(study.sources if study else []), {}
    if isinstance(intent, Buy):
        texts["thesis"] = evidence.labelled(intent.thesis, keep=not study)
        texts["invalidation"] = evidence.labelled(intent.invalidation, is_condition=True, keep=not study)
    elif isinstance(intent, Trim | Exit):
        texts["reason"] = evidence.labelled(intent.reason, keep=True)
    return cast(SomeIntent, intent.model_copy(update=texts))


def labelled_turn(turn: Turn, evidence: Evidence, *, keep: bool = False) -> Turn:
    if turn.stance in ("failed", "unavailable"):  # Code wrote this turn's summary, so it needs no labels.
        return turn
    claims = [claim.model_copy(update={"text": evidence.labelled(claim.text)}) for claim in turn.claims]
    return turn.model_copy(update={"summary": evidence.labelled(turn.summary, keep=keep), "claims": claims})


def _labelled_view(view: Assessment, evidence: Evidence) -> Assessment:
    texts = {
        "thesis": evidence.labelled(view.thesis),
        "counterargument": evidence.labelled(view.counterargument),
        "unknowns": [evidence.labelled(unknown) for unknown in view.unknowns],
        "invalidation": evidence.labelled(view.invalidation, is_condition=True),
    }
    return view.model_copy(update=texts)
