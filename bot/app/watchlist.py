"""Makes the daily report, in steps so that each gets only its own secrets. No step can trade, or reads the switch.

`gather` reads the prices, judges old calls and fetches the evidence that is due. `debate` puts it to the model.
`store` commits the calls with the report, and `publish` sends it. Between steps the draft is in no commit.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace
from pydantic import BaseModel

from bot.adapters.actions import add_to_summary
from bot.adapters.clocks import SystemClock
from bot.adapters.files.policy import research_profile
from bot.adapters.files.watchlist import load_watchlist, load_watchlist_settings
from bot.adapters.llm.providers import PROVIDERS
from bot.adapters.secrets import excerpt, redact
from bot.adapters.stores.folder import FolderStore, read_file, replace_file
from bot.adapters.stores.git import open_store
from bot.app import ask, engines
from bot.app.profiles import require_desk
from bot.app.publishing import publish_report, remember_failure, take_causes
from bot.app.symbol_evidence import DatedDossier, Fetchers, coming_earnings, dated_dossier, open_fetchers
from bot.core.calendar import DAY
from bot.core.currencies import is_foreign
from bot.core.errors import BadInput, BullpenError, Unavailable
from bot.core.paths import SHARED_MODELS, WATCHLIST, WATCHLIST_PATH
from bot.core.plan import BuyLevels
from bot.core.policy import YAHOO
from bot.league.schedule import COMMIT_MARGIN, next_open
from bot.publish.context import ReportNews
from bot.reports import watchlist as words
from bot.reports.markdown import reply_markdown
from bot.reports.opinion import Opinion, Opinions
from bot.research.dossiers import EvidenceFetcher
from bot.research.price_figures import change_pct, closes_before
from bot.watchlist.record import (
    CALLS_FOLDER,
    REPORT_PATH,
    VERSION,
    CallOutcome,
    DailyReport,
    RatingCall,
    WatchedSymbol,
    WatchRecord,
)
from bot.watchlist.schedule import NEW, in_turn, report_due, why_debate
from bot.watchlist.score import awaiting_outcome, outcome_of

WatchStep = Literal["gather", "debate", "store", "publish"]


class _ReportDraft(Struct):
    day: date
    rows: list[WatchedSymbol]
    outcomes: list[CallOutcome]
    evidence: list[DatedDossier]  # The evidence on the symbols to debate, most urgent first.
    opinions: Opinions | None = None
    trouble: str = "The debates ran out of time."  # The warning to show if the debate step leaves no opinions.


@dataclass
class WatchRun:
    root: Path
    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def run(self, step: WatchStep | None) -> None:
        """Runs one step, or all. Later steps run even after a failure, so that the owner is told of it."""
        require_desk(self.root)
        steps: dict[WatchStep, Callable[[], None]] = {
            "gather": self._gather,
            "debate": self._debate,
            "store": self._store,
            "publish": self._publish,
        }
        for name in [step] if step else steps:
            try:
                steps[name]()
            except BullpenError as error:
                self.failures.append(str(error))
                remember_failure(self.root, WATCHLIST, [str(error)])

    def _gather(self) -> None:
        take_causes(self.root, WATCHLIST)  # Discards any failure note that an earlier run left.
        self._draft_file.unlink(missing_ok=True)
        store = self._open_store()
        store.forget_uncommitted(CALLS_FOLDER, REPORT_PATH)
        store.refresh()
        record, symbols = WatchRecord(store), load_watchlist(self.root)
        if not symbols:
            self.lines.append(f"No symbol is watched. Add some to {WATCHLIST_PATH}, or send `/watch SYMBOL`.")
        elif not (day := report_due(record.report, SystemClock().now())):
            self.lines.append("Nothing is due. A report is made each trading day, from 08:30 in New York.")
        else:
            self._save(self._new_draft(record, symbols, day))

    def _new_draft(self, record: WatchRecord, symbols: list[str], day: date) -> _ReportDraft:
        settings, calls, old = load_watchlist_settings(self.root), record.latest_calls(), awaiting_outcome(record, day)
        data = YAHOO if settings.prices == YAHOO else None
        fetcher_of = open_fetchers(self.root, [*symbols, *(call.symbol for call in old)], None, data)
        earlier = record.last_rows()
        rows = [_row_of(fetcher_of, earlier.get(each) or WatchedSymbol(each), calls.get(each)) for each in symbols]
        if all(row.problem for row in rows):
            raise Unavailable("\n".join(dict.fromkeys(row.problem for row in rows)))
        analysts, evidence = research_profile(self.root, WATCHLIST).agents.analysts, list[DatedDossier]()
        for row in in_turn(rows, calls):
            if row.due == NEW or len(evidence) < settings.debates_a_day:
                try:
                    evidence.append(dated_dossier(fetcher_of(row.symbol), row.symbol, analysts))
                except (BadInput, Unavailable) as error:
                    row.problem = excerpt(str(error))
        outcomes = [found for call in old if (found := _outcome(fetcher_of, call, day))]
        return _ReportDraft(day, rows, outcomes, evidence)

    def _debate(self) -> None:
        if not (draft := self._draft()) or not draft.evidence:
            return
        profile, calls = research_profile(self.root, WATCHLIST), WatchRecord(FolderStore(self.root)).calls
        try:
            # If the last call came from a model, a missing key is an error, and the built-in rules do not silently take
            # over.
            had_a_model = bool(calls) and calls[-1].engine.partition(":")[0] in PROVIDERS
            if endpoint := engines.endpoint_of(profile.agents, wants_model=had_a_model):
                endpoint.key()
            # The daily limit on debates applies only to a model. The built-in rules cost nothing, and rate every new
            # symbol.
            most = load_watchlist_settings(self.root).debates_a_day if endpoint else None
            draft.opinions = ask.debate(self.root, profile, endpoint, draft.evidence[:most], private=False)
        except BullpenError as error:
            draft.trouble = f"Nothing was debated. {excerpt(str(error))}"
            raise
        finally:
            self._save(draft)

    def _store(self) -> None:
        if not (draft := self._draft()):
            return
        with (store := self._open_store()).lease(WATCHLIST):
            record = WatchRecord(store)
            if not (record.report and record.report.day >= draft.day):
                self._write_report(record, draft)
            try:
                store.commit_and_release(f"watch list: report of {draft.day}")
            except BullpenError:
                store.forget_uncommitted(CALLS_FOLDER, REPORT_PATH)
                raise
        self._draft_file.unlink()
        self.lines.append(f"Committed the report of {draft.day}.")

    def _write_report(self, record: WatchRecord, draft: _ReportDraft) -> None:
        now, debates = SystemClock().now(), draft.opinions
        counts_from = next_open(now + COMMIT_MARGIN).day
        benchmarks = {each.dossier.symbol: each.benchmark for each in draft.evidence}
        new = {
            each.symbol: _call(each, draft.day, counts_from, benchmarks[each.symbol])
            for each in (debates.opinions if debates else [])
            if each.ruling
        }
        changes = words.change_lines(draft.day, draft.rows, record, new)
        record.add_morning(draft.day, now, list(new.values()), draft.outcomes)
        rows = [
            replace(row, rated_at=call.close, move_pct=0, passed="", levels=call.levels, due="")
            if (call := new.get(row.symbol))
            else row
            for row in draft.rows
        ]
        self.warnings += debates.failures if debates else [draft.trouble] if draft.evidence else []
        notes = [f"⚠️ {excerpt(each)}" for each in self.warnings]
        # The engine's last note gives the cost.
        notes += [" ".join([f"By {debates.engine}.", *debates.notes[-1:]])] if debates else []
        closing = words.closing_lines(record, draft.outcomes, notes)
        record.add_report(DailyReport(VERSION, draft.day, now, changes, rows, closing))

    def _publish(self) -> None:
        news = None
        # If the record is damaged, an earlier step has already noted that as the run's failure.
        with suppress(BadInput):
            (store := self._open_store()).forget_uncommitted(CALLS_FOLDER, REPORT_PATH)
            if report := (record := WatchRecord(store)).report:
                news = ReportNews(report.committed_at, words.report_lines(record))
        published = publish_report(self.root, news)
        self.lines += published.said
        self.warnings += published.warnings
        self.failures += published.failures
        if news:
            add_to_summary(reply_markdown(news.lines))

    def _open_store(self) -> FolderStore:
        return open_store(self.root, SystemClock(), [CALLS_FOLDER, REPORT_PATH, f"{SHARED_MODELS}/{WATCHLIST}"])

    @property
    def _draft_file(self) -> Path:
        return self.root / ".bullpen" / WATCHLIST / "draft.json"

    def _draft(self) -> _ReportDraft | None:
        if not (content := read_file(self._draft_file)):
            return None
        return msgspec.json.decode(content, type=_ReportDraft, dec_hook=_as_model)

    def _save(self, draft: _ReportDraft) -> None:
        """Saves the draft without secrets. They are removed now, as the step that commits it cannot see this step's."""
        content = msgspec.json.encode(draft, enc_hook=lambda model: model.model_dump(mode="json"))
        replace_file(self._draft_file, redact(content.decode()).encode())


def _as_model(model: type[BaseModel], value: object) -> BaseModel:
    return model.model_validate(value)


def _row_of(fetcher_of: Fetchers, before: WatchedSymbol, call: RatingCall | None) -> WatchedSymbol:
    """Builds the symbol's row, with no debate. If its prices are unavailable, the row keeps its earnings dates."""
    symbol = before.symbol
    row = WatchedSymbol(symbol, earnings=before.earnings, reported=before.reported, passed=before.passed)
    try:
        fetcher = fetcher_of(symbol)
        closes = closes_before(fetcher.feed, [symbol], fetcher.today)[symbol]
    except (BadInput, Unavailable) as error:
        return replace(row, problem=excerpt(str(error)))
    if row.earnings and row.earnings < fetcher.today:
        row.reported = row.earnings
    # Today's date is kept, since a feed may list the next quarter's as soon as a company reports before the open.
    if row.earnings != fetcher.today:
        row.earnings = coming_earnings(fetcher, symbol)
    row.currency = fetcher.market.currency
    if call and (then := closes.on(call.close_day)):
        factor = Decimal(then / call.close) if closes.restated_after(call.close_day) else 1
        close = closes.close.item(-1)
        row.rated_at, row.move_pct = round(call.close * float(factor), 4), change_pct(close, then)
        # Every session since the rating counts, so that a symbol that has to wait for its debate keeps its turn.
        sessions = pairwise(closes.since(call.close_day))
        row.change_pct = max((change_pct(after, earlier) for earlier, after in sessions), key=abs, default=0)
        row.levels = BuyLevels(*(round(level * factor, 4) for level in astuple(call.levels)))
        row.passed = "exit" if close <= row.levels.exit_level else "target" if close >= row.levels.target else ""
    row.due = why_debate(row, call, _last_filing(fetcher, symbol) if call else None, fetcher.today)
    return row


def _last_filing(fetcher: EvidenceFetcher, symbol: str) -> date | None:
    """The date of the last 8-K or financial report. Insiders' forms are too frequent to justify a new debate."""
    days = []
    with suppress(Unavailable):
        days += [report.filed for report in fetcher.feed.filings(symbol).reports]
        days.append(fetcher.feed.fundamentals(symbol).filed)
    return max(days, default=None)


def _outcome(fetcher_of: Fetchers, call: RatingCall, today: date) -> CallOutcome | None:
    try:
        return outcome_of(call, fetcher_of(call.symbol).feed, today)
    except (BadInput, Unavailable):
        return outcome_of(call, None, today)


def _call(opinion: Opinion, day: date, counts_from: date, benchmark: str) -> RatingCall:
    assert opinion.ruling and opinion.levels
    market = next(source for source in opinion.study.sources if source.kind == "market")
    return RatingCall(
        symbol=opinion.symbol,
        day=day,
        # A foreign call is scored from a day later, since its exchange may have opened before the commit.
        counts_from=counts_from + DAY * is_foreign(opinion.symbol),
        benchmark=benchmark,
        currency=opinion.currency,
        engine=opinion.engine,
        rating=opinion.ruling.rating,
        best_for=words.best_reason(opinion.study, "bull"),
        best_against=words.best_reason(opinion.study, "bear"),
        unsupported=opinion.unsupported,
        close=market.figures["close"],
        close_day=market.as_of,
        levels=opinion.levels,
        study_json=msgspec.Raw(opinion.study.model_dump_json()),
    )
