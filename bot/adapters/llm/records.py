"""The log of model calls, from which each day's spending is counted, and the cache of answers.

Each profile writes only in its own folder and reads everyone's, so two runs never change one file. Both are cost
controls: a line that cannot be read or written is a warning, and the research goes on.
"""

import logging
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from bot.core.paths import SHARED_MODELS

log = logging.getLogger(__name__)

# The uncommitted folder for the calls of dry runs and backtests, which still count towards the day's budget.
PRIVATE = ".bullpen/models"
CALLS_KEPT = timedelta(days=90)

Line = TypeVar("Line")


class Call(Struct, frozen=True):
    """The log entry for one request to a model, whether it succeeded or failed."""

    v: Literal[1]
    at: datetime
    job: str
    role: str
    symbol: str
    provider: str
    model: str
    prompt_sha256: str
    tokens_in: int
    tokens_out: int
    seconds: float
    cost_usd: Decimal
    outcome: str  # `ok`, or the kind of failure.

    @property
    def tokens(self) -> int:
        return self.tokens_in + self.tokens_out


class CachedAnswer(Struct, frozen=True):
    v: Literal[1]
    key: str
    value: Any
    calls: tuple[Call, ...]  # The requests that it took to get this answer.


class Records:
    def __init__(self, root: Path, profile: str, *, private: bool) -> None:
        self._root, self._private = root, private
        self._home = root / (PRIVATE if private else SHARED_MODELS) / profile

    def calls(self, day: date) -> list[Call]:
        """The calls that all profiles made on this day, in UTC."""
        return list(self._read(f"calls-{day}.jsonl", Call, (SHARED_MODELS, PRIVATE)))

    def add_call(self, call: Call) -> None:
        self._append(f"calls-{call.at.date()}.jsonl", call)

    def answers(self, day: date) -> dict[str, CachedAnswer]:
        """All profiles' cached answers for this trading day, by the question's hash."""
        return {
            answer.key: answer for answer in self._read(f"answers-{day}.jsonl", CachedAnswer, (PRIVATE, SHARED_MODELS))
        }

    def add_answer(self, day: date, answer: CachedAnswer) -> None:
        self._append(f"answers-{day}.jsonl", answer)

    def forget_answers_before(self, day: date) -> None:
        """Deletes earlier days' cached answers. Private ones are kept, since a backtest asks about past days again."""
        for file in () if self._private else self._home.glob("answers-*.jsonl"):
            if file.name < f"answers-{day}.jsonl":
                file.unlink(missing_ok=True)

    def forget_old_calls(self, today: date) -> None:
        """Deletes call logs older than CALLS_KEPT. Git's history still has them, and each packet has its totals."""
        for file in self._home.glob("calls-*.jsonl"):
            if file.name < f"calls-{max(today, date.min + CALLS_KEPT) - CALLS_KEPT}.jsonl":
                file.unlink(missing_ok=True)

    def _read(self, name: str, kind: type[Line], folders: Sequence[str]) -> Iterator[Line]:
        for file in (file for folder in folders for file in sorted((self._root / folder).glob(f"*/{name}"))):
            for number, line in enumerate(file.read_bytes().splitlines(), 1):
                try:
                    if line.strip():
                        yield msgspec.json.decode(line, type=kind)
                except (ValueError, msgspec.MsgspecError, RecursionError) as error:
                    log.warning("%s:%d is passed over: %s", file, number, error)

    def _append(self, name: str, record: Struct) -> None:
        try:
            self._home.mkdir(parents=True, exist_ok=True)
            with (self._home / name).open("ab") as file:
                file.write(msgspec.json.encode(record) + b"\n")
        except OSError as error:
            log.warning("%s could not be written: %s", self._home / name, error.strerror)
