"""Sends each symbol's research to the Redis workers, and reports their queues for `bullpen status`."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from bot.adapters.extras import missing_extra
from bot.adapters.secrets import redact
from bot.core.policy import Profile
from bot.core.text import counted

if TYPE_CHECKING:
    from bot.core.briefing import Briefing, Dossier
    from bot.core.evidence import Study
    from bot.research.engine import Engine
    from bot.research.pipeline import WorkerResults

log = logging.getLogger(__name__)

MAX_WARNINGS = 8


def by_workers(engine: Engine, profile: Profile, briefing: Briefing, dossiers: Sequence[Dossier]) -> WorkerResults:
    from bot.research.pipeline import WorkerResults

    remedy = missing_extra("workers")
    results = WorkerResults({}, [remedy]) if remedy else _send_batch(engine, profile, briefing, dossiers)
    notes = list(results.notes[:MAX_WARNINGS])
    if left := len(dossiers) - len(results.studies):
        notes.append(f"The workers did not study {counted(left, 'symbol')}, so the run goes on in threads.")
    for note in notes:
        log.warning("%s", note)
    return WorkerResults(results.studies, notes)


def _send_batch(engine: Engine, profile: Profile, briefing: Briefing, dossiers: Sequence[Dossier]) -> WorkerResults:
    from bot.adapters.llm.caller import Caller
    from bot.app.engines import settings_in_force
    from bot.research.model import ModelEngine
    from bot.workers.batch import Batch

    if not (isinstance(engine, ModelEngine) and isinstance(models := engine.models, Caller)):
        settings = profile.agents.model_copy(update={"provider": "heuristic"})
        return Batch(settings, profile.market, None, lambda _: None).run(briefing, dossiers)

    def announce(study: Study) -> None:
        for turn in study.turns:
            engine.listener(study.symbol, turn)

    return Batch(settings_in_force(profile, models.endpoint), profile.market, models, announce).run(briefing, dossiers)


def queues(profiles: Iterable[Profile]) -> list[dict[str, Any]]:
    """Each Redis that a profile names, with its workers and waiting tasks."""
    urls = dict.fromkeys(profile.agents.workers.url for profile in profiles if profile.agents.workers)
    return [{"url": url, **_queue(url)} for url in urls]


def _queue(url: str) -> dict[str, Any]:
    unknown = {"workers": None, "depth": None}
    if remedy := missing_extra("workers"):
        return unknown | {"error": remedy}
    from redis import RedisError

    from bot.workers.board import Board

    try:
        board = Board(url)
        return {"workers": board.workers(), "depth": board.waiting(), "error": None}
    except RedisError as error:
        return unknown | {"error": f"Redis at {url} failed: {redact(str(error)).rstrip('.')}."}
