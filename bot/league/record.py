"""The league's stored record: each round's scores, and later its result. Neither is ever written twice.

A round holds the hash of the round before it, and a result that of its round, so a change to either is noticed.
Nothing follows the latest round, so its hash is in `head.json`.

A round's version also names the rules that score it, so that a change of rules alters no round that is already made.
"""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bot.core.errors import BullpenError
from bot.core.league import LEAGUE_FOLDER
from bot.core.ports import Store
from bot.core.stored import content_hash, damaged, indented, read_stored

VERSION = 2
HEAD_PATH = f"{LEAGUE_FOLDER}/head.json"

EntrantKind = Literal["strategy", "model", "debate", "outside"]
Column = list[float | None]  # One value for each of a round's symbols. None or NaN where there is none.


class Forecast(Struct, frozen=True, omit_defaults=True):
    """One entrant's scores for one round, with what they cost and any error."""

    name: str
    kind: EntrantKind
    fingerprint: str  # A hash of the entrant's code, or its model and prompt. A new hash makes a new entrant.
    scores: Column
    probabilities: bool = False  # Each score is the chance of beating the week's median.
    tokens: int = 0
    cost_usd: float = 0.0
    error: str = ""  # Why the entrant left some or all of the stocks unscored.
    logic: str = ""  # A hash of a strategy's code without comments. While it is the same, so is the fingerprint.
    rebalanced: date | None = None  # The last round in which a portfolio's strategy returned weights.
    carried_from: date | None = None  # The earlier round whose answer stands, as its REBALANCE period has not ended.
    state: str = ""  # A strategy's `market.state` after its last answer, in JSON.
    model: str = ""  # The provider and the model that were asked.
    prompt: str = ""

    @property
    def has_failed(self) -> bool:
        """An error cost the entrant the whole round, and not only some of its stocks."""
        return bool(self.error) and all(score is None for score in self.scores)


class Round(Struct, frozen=True):
    v: int
    day: date  # The week's first trading day.
    committed_at: datetime
    # The round's returns run from this day's open, the first after the commit, to next week's first open.
    counts_from: date
    symbols: list[str]
    sectors: list[str]
    factors: dict[str, Column]  # Each stock's beta, volatility and momentum: see `scoring.factors`.
    forecasts: list[Forecast]
    label: str = ""  # `backtest`, `synthetic` or `contaminated` for a round that was not made before its week.
    evidence_sha256: str = ""  # The hash of what the models were shown.
    previous_sha256: str = ""

    @property
    def has_first_rules(self) -> bool:
        """Whether the round uses version 1's scoring, which had no adjustment for risk, ties or unscored stocks."""
        return self.v == 1

    def ranks_gaps_last(self, forecast: Forecast) -> bool:
        """Whether unscored stocks rank last. They do for a strategy, but a model or a person just has no view."""
        return forecast.kind == "strategy" and not self.has_first_rules

    def scores_of(self, forecast: Forecast) -> dict[str, float]:
        return {
            symbol: score for symbol, score in zip(self.symbols, forecast.scores, strict=False) if score is not None
        }


def forecast_in(made: Round | None, name: str) -> Forecast | None:
    return next((each for each in made.forecasts if each.name == name), None) if made else None


def rounds_by_entrant(rounds: Sequence[Round]) -> dict[str, list[tuple[Round, int]]]:
    """Each entrant's rounds, with its position among each round's forecasts.

    An entrant that was later changed is a separate entrant, and has its last round's day after its name.
    """
    asked: dict[tuple[str, str], list[tuple[Round, int]]] = {}
    latest: dict[str, str] = {}
    for each in rounds:
        for at, forecast in enumerate(each.forecasts):
            asked.setdefault((forecast.name, forecast.fingerprint), []).append((each, at))
            latest[forecast.name] = forecast.fingerprint
    return {
        name if latest[name] == fingerprint else f"{name} (until {its[-1][0].day})": its
        for (name, fingerprint), its in asked.items()
    }


class RoundResult(Struct, frozen=True):
    v: int
    round_sha256: str
    days: list[date]  # Each daily return runs from one open to the next, and is dated by the later.
    returns: Column  # Each stock's total return in the round, less the average stock's.
    books: list[list[float]]  # For each forecast, the daily returns of its long-short book.
    neutral_books: list[list[float]]  # The same returns, less what the sectors and factors explain.
    market: list[float] = []  # The average stock's daily returns. Empty under the first rules.
    sha256: str = ""  # The hash of all the other fields.


class LatestRound(Struct, frozen=True):
    v: int
    day: date
    sha256: str


class _RoundLabel(Struct):
    label: str = ""


def has_real_rounds(store: Store) -> bool:
    """Whether any stored round was made before its week, and not by a backtest. Only the labels are decoded."""
    paths = (f"{LEAGUE_FOLDER}/rounds/{name}" for name in store.names(f"{LEAGUE_FOLDER}/rounds"))
    rounds = (path for path in paths if path.endswith(".json"))
    return any(not read_stored(_RoundLabel, VERSION, store.read(path) or b"", path).label for path in rounds)


class LeagueRecord:
    """All stored rounds and results, with their hashes checked on loading. The caller takes the lease and commits."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.rounds: list[Round] = []
        self.results: dict[date, RoundResult] = {}
        self._hashes: dict[date, str] = {}
        head = store.read(HEAD_PATH)
        for name in store.names(f"{LEAGUE_FOLDER}/rounds"):
            if name.endswith(".json"):
                self._read(name)
        if orphans := {*store.names(f"{LEAGUE_FOLDER}/results")} - {f"{day}.json" for day in self._hashes}:
            raise damaged(f"{LEAGUE_FOLDER}/rounds/{min(orphans)}", "it is missing, though its result is there")
        self._check_latest(read_stored(LatestRound, VERSION, head, HEAD_PATH) if head else None)

    def _check_latest(self, head: LatestRound | None) -> None:
        """Checks head.json, which is written after its round, so a killed run can leave it one round behind."""
        if head and self._hashes.get(head.day) != head.sha256:
            raise damaged(f"{LEAGUE_FOLDER}/rounds/{head.day}.json", "it was changed or removed")
        if sum(not head or day > head.day for day in self._hashes) > 1:
            raise damaged(HEAD_PATH, "it is missing, or does not name the latest round")

    def _read(self, name: str) -> None:
        path = f"{LEAGUE_FOLDER}/rounds/{name}"
        content = self._store.read(path) or b""
        found = read_stored(Round, VERSION, content, path)
        if name != f"{found.day}.json" or found.previous_sha256 != self._last_hash():
            raise damaged(path, "it or the round before it was changed, added or removed")
        columns = [*found.factors.values(), *(forecast.scores for forecast in found.forecasts)]
        if {len(found.sectors), *map(len, columns)} != {len(found.symbols)}:
            raise damaged(path, "a list is not as long as the symbols")
        self._keep(found, content)
        result_path = f"{LEAGUE_FOLDER}/results/{name}"
        if content := self._store.read(result_path) or b"":
            result = read_stored(RoundResult, VERSION, content, result_path)
            if result.sha256 != content_hash(content.replace(result.sha256.encode(), b"")):
                raise damaged(result_path, "it was changed")
            if result.round_sha256 != self._hashes[found.day]:
                raise damaged(path, "it was changed after its result was known")
            self.results[found.day] = result

    def add_round(self, new: Round) -> None:
        if self.rounds and new.day <= self.rounds[-1].day:
            raise BullpenError(f"The league already has the round of {self.rounds[-1].day}, which cannot be changed.")
        new = replace(new, previous_sha256=self._last_hash())
        content = msgspec.json.encode(new) + b"\n"
        self._store.write(f"{LEAGUE_FOLDER}/rounds/{new.day}.json", content)
        self._keep(new, content)
        self._store.write(HEAD_PATH, indented(LatestRound(VERSION, new.day, self._last_hash())))

    def restore(self, day: date, content: bytes) -> bool:
        """Puts back a live round that was removed, if it is the one that followed the record's last."""
        found = read_stored(Round, VERSION, content, f"{LEAGUE_FOLDER}/rounds/{day}.json")
        if follows := not found.label and found.previous_sha256 == self._last_hash():
            self.add_round(found)
        return follows

    def add_result(self, day: date, result: RoundResult) -> None:
        if day in self.results:
            raise BullpenError(f"The round of {day} already has its result, which cannot be changed.")
        result = replace(result, round_sha256=self._hashes[day])
        self.results[day] = result = replace(result, sha256=content_hash(msgspec.json.encode(result)))
        self._store.write(f"{LEAGUE_FOLDER}/results/{day}.json", msgspec.json.encode(result) + b"\n")

    def _keep(self, found: Round, content: bytes) -> None:
        self.rounds.append(found)
        self._hashes[found.day] = content_hash(content)

    def _last_hash(self) -> str:
        return self._hashes[self.rounds[-1].day] if self.rounds else ""
