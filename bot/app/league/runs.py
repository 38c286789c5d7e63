"""The live league's run, in three steps so that each gets only its own secrets. None can send an order.

`gather` scores past rounds and commits the coming round's evidence. `ask` puts it to the models. `store` commits their
answers, and commits the round once every entrant has answered or the deadline has passed.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from bot.adapters.broker_clock import BrokerClock
from bot.adapters.files.league import LEAGUE, has_league, league_prices, load_entrants, load_league
from bot.adapters.files.policy import load_universe
from bot.adapters.files.series import DESKS_SERIES, SeriesFiles
from bot.adapters.secrets import PLAIN_NAMES_PROFILE, alpaca_keys, alpaca_names, excerpt, has_alpaca_keys, secret
from bot.adapters.stores.folder import FolderStore
from bot.adapters.stores.git import open_store
from bot.adapters.stores.git_objects import Repository
from bot.app.league.entrants import ModelEntrant, ask_all, strategies_of
from bot.app.league.outside import outside_forecasts
from bot.app.prices import stock_feed
from bot.app.profiles import require_desk
from bot.core.calendar import DAY
from bot.core.errors import BadInput, BullpenError, LeaseBusy, Unavailable
from bot.core.league import LEAGUE_FOLDER
from bot.core.market import Earnings, Instrument
from bot.core.paths import SHARED_MODELS
from bot.core.policy import YAHOO, PriceSource, Universe
from bot.core.ports import Feed
from bot.core.stored import indented, read_stored
from bot.core.text import counted
from bot.league import schedule
from bot.league.record import HEAD_PATH, VERSION, Forecast, LeagueRecord, Round, forecast_in
from bot.league.rounds import RoundDraft, RoundMaker, settle_rounds
from bot.league.schedule import CALENDAR, COMMIT_MARGIN, STATUS_PATH, WEEK, LeagueStatus

LeagueStep = Literal["gather", "ask", "store"]
LEASE = "league"
DRAFT_PATH = f"{LEAGUE_FOLDER}/draft.json"
MOST_HOURS_BETWEEN_TRIES = 24
MOST_ASKING_FOR_DATES = timedelta(minutes=3)


@dataclass
class LeagueReport:
    settled: list[date] = field(default_factory=list)
    committed: date | None = None
    counts_from: date | None = None
    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # An entrant's failure is a warning, and does not fail the run.


def run_league(root: Path, step: LeagueStep | None = None) -> LeagueReport:
    require_desk(root)
    if not has_league(root):
        raise BadInput(f"This desk has no {LEAGUE}. Add the league's files with `bullpen league init`.")
    run = _LeagueRun(root)
    if step == "gather" and not run.can_read_prices and not run.has_rounds:
        run.wait_for_keys()
        return run.report
    for name, do in (("gather", run.gather), ("ask", run.ask), ("store", run.store_round)):
        if step in (None, name):
            with run.backing_off(can_push=step != "ask"):
                do()
    return run.report


class _LeagueRun:
    def __init__(self, root: Path) -> None:
        self.root, self.report, self.clock = root, LeagueReport(), BrokerClock(root)
        self.store = open_store(root, self.clock, [LEAGUE_FOLDER, SHARED_MODELS])
        self.clock.while_waiting = self.store.keep_lease

    @property
    def has_rounds(self) -> bool:
        return bool(schedule.recorded(self.store, "rounds"))

    @cached_property
    def prices(self) -> PriceSource:
        return league_prices(self.root)

    @property
    def can_read_prices(self) -> bool:
        with suppress(BadInput):  # A mistake in league.toml is reported when the round is gathered.
            if self.prices == YAHOO:
                return True
        return has_alpaca_keys(PLAIN_NAMES_PROFILE)

    def gather(self) -> None:
        feed = self._feed()
        with self._lease() as record:
            now = self.clock.now()
            self.report.settled = settle_rounds(record, feed, due := schedule.results_due(self.store, now))
            if settled := ", ".join(map(str, self.report.settled)):
                self.report.lines.append(f"Scored the round of {settled}.")
            day = schedule.round_due(self.store, now)
            if not day and due == self.report.settled:
                self.store.delete(STATUS_PATH)
            self.store.commit_and_release(f"league: result of {settled}" if settled else "league: nothing is due")
        if day and not self._draft():
            self._begin(day, feed, record.rounds)
        elif not day and due != self.report.settled:
            raise Unavailable(f"{feed.name.title()} has no prices yet for the end of the round of {due[-1]}.")

    def _begin(self, day: date, feed: Feed, earlier: list[Round]) -> None:
        """Gathers the round's evidence. That is slow, so the lease is taken only afterwards, to commit it."""
        league = load_league(self.root)
        model_entrants = [name for name, entrant in league.entrants.items() if not entrant.strategy]
        earnings = self._calendar()
        if model_entrants:
            self._add_feeds_dates(earnings, feed, league.stocks, day)
        maker = RoundMaker(
            feed, Universe(league.stocks, earnings, series=SeriesFiles((self.root / DESKS_SERIES,))), day
        )
        draft = maker.draft(day, strategies_of(self.root, league.entrants, own_process=True), earlier)
        if draft is None:
            raise Unavailable(
                f"{feed.name.title()} has last week's prices for too few stocks, so the round of {day} must wait."
            )
        if model_entrants:
            draft.unfinished = model_entrants
            maker.add_evidence(draft, self.clock)
        if gone := sorted(league.stocks.keys() - draft.symbols):
            self.report.warnings.append(f"Left out, with no price in the last session: {', '.join(gone)}.")
        with self._lease():
            if schedule.round_due(self.store, self.clock.now()) == day and not self._draft():
                self._save(draft)
                self.store.commit_and_release(f"league: evidence for {day}")
        self.report.lines.append(f"Gathered the evidence on {counted(len(draft.symbols), 'stock')} for {day}.")

    def _calendar(self) -> dict[str, list[Earnings]]:
        """The desk's earnings dates, without the estimates."""
        try:
            listed = load_universe(self.root).earnings or {}
        except BadInput:  # `check` and the profiles' runs report a mistake in the calendar.
            return {}
        return {symbol: [each for each in records if not each.is_estimate] for symbol, records in listed.items()}

    def _add_feeds_dates(
        self, found: dict[str, list[Earnings]], feed: Feed, stocks: Mapping[str, Instrument], day: date
    ) -> None:
        """Adds Finnhub's next earnings date for each stock that lacks one, if there is a Finnhub key."""
        dated = {symbol for symbol, records in found.items() if records and records[-1].day >= day}
        unknown = [symbol for symbol, each in stocks.items() if each.kind == "stock" and symbol not in dated]
        deadline = self.clock.now() + MOST_ASKING_FOR_DATES
        try:
            for symbol in unknown if secret("FINNHUB_API_KEY") else ():
                if self.clock.now() > deadline:
                    break
                if coming := feed.earnings_date(symbol):
                    found.setdefault(symbol, []).append(Earnings(symbol, coming, "Finnhub", None))
                self.clock.sleep(1)  # Finnhub's free plan allows 60 requests a minute.
        except Unavailable as error:
            self.report.warnings.append(f"Not all earnings dates were gathered: {error}")

    def ask(self) -> None:
        if not (draft := self._draft()) or not draft.unfinished:
            return
        rounds, entrants, asked = LeagueRecord(self.store).rounds, load_entrants(self.root), []
        for name in list(draft.unfinished):
            last = forecast_in(rounds[-1] if rounds else None, name)
            try:
                if name in entrants and not entrants[name].strategy:
                    each = ModelEntrant(self.root, name, entrants[name], last=last)
                    if last or not each.missing_key:
                        asked.append(each)
                        continue
                    self.report.lines.append(f"{name} joins once it has its key. {each.missing_key}")
            except BadInput as error:
                self.report.warnings.append(str(error))
            draft.unfinished.remove(name)
        self._save(draft)
        ask_all(self.root, draft, asked, private=False, on_answer=lambda: self._save(draft))

    def store_round(self) -> None:
        if not self._draft():
            return
        if (left := schedule.next_open(self.clock.now()).opens - self.clock.now()) < COMMIT_MARGIN:
            self.clock.sleep(left.total_seconds() + 1)
        with self._lease() as record:
            if not (draft := self._draft()):
                return
            before, now = record.rounds[-1] if record.rounds else None, self.clock.now()
            outside = outside_forecasts(self.store, draft)
            outside_last_week = [each.name for each in before.forecasts if each.kind == "outside"] if before else []
            awaited = [*draft.unfinished, *(name for name in outside_last_week if name not in outside)]
            if awaited and now < schedule.last_call(draft.day):
                self._wait(draft, awaited, now)
                return
            for name in draft.unfinished:
                if name not in draft.forecasts and (last := forecast_in(before, name)):
                    draft.forecasts[name] = _unanswered(draft, last)
            draft.forecasts |= outside
            if not draft.forecasts:
                raise BadInput(f"No entrant took part in the round of {draft.day}. Add one to {LEAGUE}.")
            record.add_round(made := draft.sealed(now))
            self.store.delete(STATUS_PATH)
            self.store.commit_and_release(f"league: round of {draft.day}")
        self.report.committed, self.report.counts_from = made.day, made.counts_from
        names = ", ".join(each.name for each in made.forecasts)
        self.report.lines.append(f"Committed the round of {made.day}, which counts from {made.counts_from}: {names}.")
        self.report.warnings += [f"{each.name}: {each.error}" for each in made.forecasts if each.error]
        if before and (missed := list(schedule.round_days(before.day + DAY, made.day - DAY))):
            weeks = f"{counted(len(missed), 'week')} from {missed[0]}"
            self.report.warnings.append(f"No round was made for {weeks}. A missed week counts for nobody.")

    def _wait(self, draft: RoundDraft, awaited: list[str], now: datetime) -> None:
        """Commits the answers so far and schedules a retry, which comes sooner if a crash cut an entrant off."""
        crashed = any(name not in draft.forecasts for name in draft.unfinished)
        next_try = min(now + (timedelta(hours=1) if crashed else schedule.RETRY_AFTER), schedule.last_call(draft.day))
        reason = f"The round of {draft.day} waits for {', '.join(awaited)}."
        self.store.write(STATUS_PATH, indented(LeagueStatus(1, next_try, reason)))
        self.store.commit_and_release(f"league: answers so far for {draft.day}")
        self.report.lines.append(f"{reason} The next try is after {next_try.astimezone(CALENDAR.zone):%a %H:%M %Z}.")
        self.report.warnings += [f"{name}: {each.error}" for name, each in draft.forecasts.items() if each.error]

    def wait_for_keys(self) -> None:
        today = CALENDAR.day_of(self.clock.now())
        saturday = CALENDAR.at(today + ((4 - today.weekday()) % 7 + 1) * DAY)
        reason = (
            "The league starts once the desk has Alpaca's keys, for prices. "
            f'Or write prices = "yahoo" in {LEAGUE}, which needs none. To do without the league, delete that file.'
        )
        self.report.lines.append(reason)
        with self._lease():
            self.store.write(STATUS_PATH, indented(LeagueStatus(1, saturday, reason)))
            self.store.commit_and_release("league: waiting for keys")

    @contextmanager
    def backing_off(self, *, can_push: bool) -> Iterator[None]:
        """Delays the next try after a failure, or every wake-up would pay for a job that fails and mail the owner."""
        try:
            yield
        except BullpenError as error:
            if can_push and not isinstance(error, LeaseBusy) and self.was_started:
                with suppress(BullpenError), self.store.lease(LEASE):
                    self._drop_unpushed_round()
                    failures = status.failures if (status := schedule.read_status(self.store)) else 0
                    next_try = self.clock.now() + timedelta(hours=min(2**failures, MOST_HOURS_BETWEEN_TRIES))
                    failed = LeagueStatus(1, next_try, excerpt(str(error)), failures + 1)
                    self.store.write(STATUS_PATH, indented(failed))
                    self.store.commit_and_release("league: failed")
            raise

    @property
    def was_started(self) -> bool:
        """False for a desk with no prices and no rounds, in which a failed try should leave no status file."""
        return self.has_rounds or self.can_read_prices or bool(self._draft())

    @contextmanager
    def _lease(self) -> Iterator[LeagueRecord]:
        with self.store.lease(LEASE):
            self._drop_unpushed_round()
            record = LeagueRecord(self.store)
            if any(each.label for each in record.rounds):
                raise BadInput(f"{LEAGUE_FOLDER}/ holds a backtest's rounds. Delete it to start a live league here.")
            self._restore_rounds(record)
            yield record

    def _restore_rounds(self, record: LeagueRecord) -> None:
        """Restores deleted rounds from git's history, so that the owner cannot erase weeks that went badly."""
        last = schedule.first_session(CALENDAR.day_of(self.clock.now()) + 2 * DAY).day
        first = record.rounds[-1].day + DAY if record.rounds else schedule.first_session(last - WEEK).day
        for day in schedule.round_days(first, last):
            content = self.store.first_version(f"{LEAGUE_FOLDER}/rounds/{day}.json")
            if content and record.restore(day, content):
                self.store.commit(f"league: restore the round of {day}")
                self.report.warnings.append(f"The round of {day} had been removed, and is restored from git's history.")

    def _drop_unpushed_round(self) -> None:
        """Deletes a round whose push failed, or a later commit would publish it with a falsely early timestamp."""
        if (self.root / ".git").exists() and (days := schedule.recorded(self.store, "rounds")):
            path, git = f"{LEAGUE_FOLDER}/rounds/{days[-1]}.json", Repository(self.root)
            if days[-1] not in schedule.recorded(self.store, "results") and not git.blob("HEAD", path):
                if head := git.blob("HEAD", HEAD_PATH):
                    self.store.write(HEAD_PATH, head)
                else:
                    self.store.delete(HEAD_PATH)
                self.store.delete(path)

    def _feed(self) -> Feed:
        from bot.app.venues import connect_alpaca

        # If the Alpaca account is fully set up, use its clock, which is more reliable than this host's.
        if self.prices != YAHOO and secret(alpaca_names(PLAIN_NAMES_PROFILE)[2]):
            with suppress(Unavailable):
                connect_alpaca(alpaca_keys(PLAIN_NAMES_PROFILE), self.clock)
        return stock_feed(self.prices, self.clock)

    def _draft(self) -> RoundDraft | None:
        """The draft of the round that is due. An older draft stays on file as its round's evidence, and is ignored."""
        content = self.store.read(DRAFT_PATH)
        draft = read_stored(RoundDraft, VERSION, content, DRAFT_PATH) if content else None
        return draft if draft and draft.day == schedule.round_due(self.store, self.clock.now()) else None

    def _save(self, draft: RoundDraft) -> None:
        FolderStore(self.root, paths=[DRAFT_PATH]).write(DRAFT_PATH, msgspec.json.encode(draft) + b"\n")


def _unanswered(draft: RoundDraft, last: Forecast) -> Forecast:
    blank = replace(last, scores=[None] * len(draft.symbols), tokens=0, cost_usd=0.0)
    return replace(blank, error="Its run ended before it had answered.")
