"""Keeps two batches from paying for the same study. It is only a cost control, so a failure is a warning."""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from pydantic import ValidationError
from redis import RedisError

from bot.core.evidence import Study
from bot.research.shared import evidence_of, is_whole, method_of
from bot.workers.board import Board
from bot.workers.messages import BEAT_S, SILENCE_S, Task

# A claim expires soon, so that a dead worker's is gone before its task is sent again.
_CLAIM = timedelta(seconds=SILENCE_S - BEAT_S)
_POLL_S = 0.1


class Cooldown:
    """Covers studies of one symbol with the same evidence, day, models and prompts."""

    def __init__(self, board: Board, task: Task, minutes: int) -> None:
        subject = (task.market, task.day, method_of("", task.settings), evidence_of(task.dossier))
        name = f"{task.symbol}:{hashlib.sha256(repr(subject).encode()).hexdigest()}"
        self._study, self._claim = f"bullpen:v1:cooldown:{name}", f"bullpen:v1:claim:{name}"
        self._redis, self._minutes, self._claimed = board.redis, minutes, False
        self.warning = ""

    def around(self, make: Callable[[], Study], may_wait: Callable[[], bool]) -> Study:
        """Returns a recent study, or waits for the one that another worker is making, or else makes a new one."""
        if not self._minutes:
            return make()
        try:
            with self._failing_open():
                if recent := self._recent(may_wait):
                    return recent
            study = make()
            with self._failing_open():
                if is_whole(study):
                    self._redis.set(self._study, study.model_dump_json(), ex=timedelta(minutes=self._minutes))
            return study
        finally:
            with self._failing_open():
                if self._claimed:
                    self._redis.delete(self._claim)

    def renew(self) -> None:
        with self._failing_open():
            if self._claimed:
                self._redis.pexpire(self._claim, _CLAIM)

    def _recent(self, may_wait: Callable[[], bool]) -> Study | None:
        while True:
            self._claimed = bool(self._redis.set(self._claim, 1, nx=True, px=_CLAIM))
            if kept := self._redis.get(self._study):
                return Study.model_validate_json(kept)
            if self._claimed or not may_wait():
                return None
            time.sleep(_POLL_S)

    @contextmanager
    def _failing_open(self) -> Iterator[None]:
        try:
            yield
        except (RedisError, ValidationError) as error:
            cause = str(error)[:200] if isinstance(error, RedisError) else "what Redis holds is not a study"
            self.warning = f"The workers' cooldown failed, so research may have been repeated: {cause}."
