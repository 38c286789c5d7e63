"""Each symbol's latest dossier and study, for other profiles to reuse. A file that cannot be used is only a warning."""

import hashlib
import logging
from datetime import date
from typing import Literal
from urllib.parse import quote

from pydantic import Field, ValidationError

from bot.core.briefing import Briefing, Dossier
from bot.core.errors import LeaseLost, NotStored
from bot.core.evidence import Study
from bot.core.paths import SHARED_RESEARCH
from bot.core.policy import PLACE_SETTINGS, AgentSettings, Contract
from bot.core.ports import Store

log = logging.getLogger(__name__)

# These settings apply only after a study is made, so profiles that differ only in them can share their studies.
_AFTER_THE_STUDY = {"shortlist", "cooldown_days", "position_pct", "exit_move", "target_move", "min_confidence"}


class SharedStudy(Contract):
    version: Literal[1]
    profile: str = Field(pattern=r"^[a-z][a-z0-9_]*$", description="Whose ledger vouches for the sources")
    method: str = Field(description="A hash of the engine, its prompts and its settings")
    dossier: Dossier
    study: Study


def method_of(engine: str, settings: AgentSettings) -> str:
    how = settings.model_dump_json(exclude=_AFTER_THE_STUDY | PLACE_SETTINGS)
    return hashlib.sha256(f"{engine}\n{how}".encode()).hexdigest()


def find(store: Store, day: date, symbol: str) -> SharedStudy | None:
    path = _path(day, symbol)
    try:
        shared = SharedStudy.model_validate_json(content) if (content := store.read(path)) else None
    except (ValidationError, OSError):
        log.warning("%s cannot be read, so %s is researched afresh.", path, symbol)
        return None
    return shared if shared and shared.dossier.symbol == shared.study.symbol == symbol else None


def reusable(store: Store, briefing: Briefing, method: str) -> dict[str, Study]:
    """Returns other profiles' studies that used the same settings and evidence, each with this briefing's sources."""
    studies = {}
    for dossier in briefing.dossiers:
        shared = find(store, briefing.day, dossier.symbol)
        if shared and shared.method == method and evidence_of(shared.dossier) == evidence_of(dossier):
            studies[dossier.symbol] = shared.study.model_copy(update={"sources": dossier.sources})
    return studies


def share(store: Store, briefing: Briefing, studies: list[Study], method: str) -> None:
    """Stores the studies for other profiles, except those in which a role failed, and deletes earlier days' files."""
    dossiers = {dossier.symbol: dossier for dossier in briefing.dossiers}
    try:
        for name in store.names(SHARED_RESEARCH):
            if name[:10] < briefing.day.isoformat():
                store.delete(f"{SHARED_RESEARCH}/{name}")
        for study in studies:
            if is_whole(study):
                dossier = dossiers[study.symbol]
                shared = SharedStudy(version=1, profile=briefing.profile, method=method, dossier=dossier, study=study)
                store.write(_path(briefing.day, study.symbol), shared.model_dump_json(indent=1).encode() + b"\n")
    except (NotStored, LeaseLost, OSError) as error:
        log.warning("The research could not be shared: %s", error)


def is_whole(study: Study) -> bool:
    return bool(study.assessment) and all(turn.stance != "failed" for turn in study.turns)


def evidence_of(dossier: Dossier) -> object:
    return dossier.model_dump(exclude={"sources": {"__all__": {"fetched_at"}}})


def _path(day: date, symbol: str) -> str:
    return f"{SHARED_RESEARCH}/{day}-{quote(symbol, safe='')}.json"
