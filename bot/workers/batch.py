"""A run's side: sends a task for each symbol, and sends again those that are lost or late.

Celery would notice a dead worker only after its visibility time-out of an hour, so the run listens for beats itself.
Whatever the workers do not deliver is studied by the run itself, in threads.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import import_module
from uuid import uuid4

import msgspec
from kombu.exceptions import OperationalError
from pydantic import ValidationError
from redis import RedisError

from bot.adapters.llm.caller import Caller
from bot.adapters.secrets import redact
from bot.core.briefing import Briefing, Dossier
from bot.core.errors import RoleFailed, Unavailable
from bot.core.evidence import Study
from bot.core.market import Market
from bot.core.policy import AgentSettings
from bot.research.debate import failed_turn
from bot.research.pipeline import WorkerResults
from bot.workers.board import Board
from bot.workers.messages import SILENCE_S, Report, Task
from bot.workers.meter import SpendLog
from bot.workers.queue import open_queue, send


@dataclass
class _Pending:
    task: Task
    heard: float = field(default_factory=time.monotonic)
    began: float | None = None


class Batch:
    """One run's tasks. `models` is the run's own model caller, whose budget is charged for the workers' calls."""

    def __init__(
        self, settings: AgentSettings, market: Market, models: Caller | None, on_study: Callable[[Study], None]
    ) -> None:
        assert settings.workers
        self._settings, self._limits = settings.model_copy(update={"headers": {}, "mcp": None}), settings.workers
        self._market, self._models, self._on_study = market, models, on_study
        self._id, self._today = uuid4().hex, datetime.now(UTC).date()
        self._board, self._queue = Board(self._limits.url), open_queue(self._limits.url)
        self._log = SpendLog(self._board, self._today)
        self._pending: dict[str, _Pending] = {}
        self._studies: dict[str, Study] = {}
        self._notes: list[str] = []

    def run(self, briefing: Briefing, dossiers: Sequence[Dossier]) -> WorkerResults:
        try:
            self._gather([self._task(briefing, dossier) for dossier in dossiers])
        except (RedisError, OperationalError, msgspec.MsgspecError) as error:
            self._notes.insert(0, f"Redis at {self._limits.url} failed: {redact(str(error))[:300].rstrip('.')}.")
        except Unavailable as error:
            self._notes.insert(0, str(error))
        finally:
            self._queue.close()
            self._board.redis.close()
        return WorkerResults(self._studies, list(dict.fromkeys(self._notes)))

    def _task(self, briefing: Briefing, dossier: Dossier) -> Task:
        batch = {"version": 1, "sweep": self._id, "budget_day": self._today, "settings": self._settings}
        run = briefing.model_dump(include={"profile", "packet_id", "day"}) | {"market": self._market.name}
        return Task.model_validate(batch | run | {"symbol": dossier.symbol, "attempt": 1, "dossier": dossier})

    def _gather(self, tasks: list[Task]) -> None:
        deadline = time.monotonic() + 60 * self._settings.deadline_min
        self._keep_going(deadline)
        try:
            self._log.include(self._models.calls_today() if self._models else ())
            self._send(tasks)
            if self._models:  # The model client is loaded while the workers are busy, since the trader will need it.
                import_module(self._models.endpoint.provider.sdk)
                import_module("jsonschema")
            while self._pending:
                self._keep_going(deadline)
                now, queued = time.monotonic(), self._board.waiting()
                for line in self._board.reports(self._id):
                    with suppress(ValidationError):  # An unreadable report counts as none.
                        self._hear(Report.model_validate_json(line))
                self._bill()
                self._chase(now, queued)
        finally:
            with suppress(RedisError):
                self._board.close(self._id)
                self._bill()

    def _keep_going(self, deadline: float) -> None:
        if not self._board.workers():
            raise Unavailable(f"No worker is running on {self._limits.url}. Start one with `bullpen worker`.")
        if time.monotonic() > deadline:
            raise Unavailable(
                f"The workers did not finish within the `deadline_min` of {self._settings.deadline_min:g}."
            )
        self._board.keep_open(self._id)

    def _send(self, tasks: list[Task]) -> None:
        send(self._queue, tasks, self._limits.time_limit_s)
        self._pending.update({task.symbol: _Pending(task) for task in tasks})

    def _bill(self) -> None:
        for call in self._log.settled_for(self._id):
            if self._models:
                self._models.absorb(call)

    def _hear(self, report: Report) -> None:
        if not (pending := self._pending.get(report.symbol)):
            return
        if report.warning:
            self._notes.append(report.warning)
        # A study is accepted from any attempt, even one that was given up as lost.
        if report.study and report.study.symbol == report.symbol:
            self._accept(report.study.model_copy(update={"sources": pending.task.dossier.sources}))
        elif report.attempt != pending.task.attempt:
            return
        elif report.state == "working":
            pending.heard = time.monotonic()
            pending.began = pending.began or pending.heard
        elif report.state == "refused":
            del self._pending[report.symbol]
        else:
            self._retry(pending.task, late=report.state == "late")

    def _chase(self, now: float, queued: int) -> None:
        """Resends lost or late tasks. `now` is from before reading the reports, so a pause here loses none."""
        for pending in list(self._pending.values()):
            if queued and pending.began is None:
                pending.heard = now
            elif now - pending.heard > SILENCE_S:
                late = pending.began is not None and pending.heard - pending.began >= self._limits.time_limit_s
                if not late:
                    self._notes.append("A worker went silent, and its symbols were taken back.")
                self._retry(pending.task, late=late)

    def _retry(self, task: Task, *, late: bool) -> None:
        if task.attempt <= self._limits.retries:
            self._send([task.model_copy(update={"attempt": task.attempt + 1})])
        elif late:  # A late symbol is not handed to a thread, where it would probably hang too.
            cause = f"no study within the `time_limit_s` of {self._limits.time_limit_s:g}"
            self._notes.append(f"{task.symbol}: {cause}.")
            turns = [failed_turn("research_manager", RoleFailed(cause))]
            self._accept(Study(symbol=task.symbol, sources=task.dossier.sources, turns=turns, assessment=None))
        else:
            del self._pending[task.symbol]

    def _accept(self, study: Study) -> None:
        del self._pending[study.symbol]
        self._studies[study.symbol] = study
        self._on_study(study)
