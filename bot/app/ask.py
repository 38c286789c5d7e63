"""Researches one stock for whoever asks, with the desk's own evidence and debate. Nothing is planned or traded."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel

from bot.adapters.clocks import SimulatedClock, SystemClock
from bot.adapters.files.policy import TEMPLATE, load_universe, research_profile
from bot.adapters.secrets import BadSecrets, data_keys, redact
from bot.adapters.stores.folder import replace_file
from bot.app import engines
from bot.app.profiles import parse_day, policy_home, premarket, require_desk
from bot.core.briefing import Dossier
from bot.core.calendar import DAY, Calendar
from bot.core.errors import BadInput, Unavailable
from bot.core.evidence import Turn
from bot.core.grounding import ungrounded, wrong_figures
from bot.core.market import STOCKS, Earnings, canonical_symbol
from bot.core.policy import Profile, Universe
from bot.core.ports import Feed
from bot.reports.opinion import Opinion
from bot.research.debate import study
from bot.research.dossiers import EvidenceFetcher
from bot.research.engine import Engine
from bot.research.heuristic import Heuristic
from bot.research.screen import Screen

Listener = Callable[[str, Turn], None]
_NO_MODEL = "No model was asked, so fixed rules argued from the figures. Set GROQ_API_KEY, or name a provider."


class DatedDossier(BaseModel):
    dossier: Dossier
    day: date
    is_past: bool  # A model may then know what came next.


def ask(
    symbol: str,
    on: date | str | None = None,
    *,
    data: str | Path | None = None,
    desk: str | Path | None = None,
    settings: Mapping[str, object] | None = None,
    out: str | Path | None = None,
    listener: Listener = lambda symbol, turn: None,
) -> Opinion:
    """The debate and the ruling on a US stock or fund: now, or as things stood before the open `on` a day.

    The evidence comes from the folder `data`, or else from the live feeds. The model is the one in the `agents.toml`
    of `desk`, which by default is this folder if it is a desk, and `settings` such as `{"agents.provider": "openai"}`
    override it. `listener` hears each of a model's turns as it is made. `out` is a file for the Markdown report.
    """
    file = Path(out).expanduser() if out else None
    if file and file.is_dir():
        raise BadInput(f"{file} is a folder. Name a file for the report, such as {file / _ticker(symbol)}.md.")
    if endpoint := engines.endpoint_of(_profile(desk, settings).agents):
        endpoint.key()  # A missing key fails before any evidence is fetched.
    evidence = gather(symbol, on, data=data, desk=desk, settings=settings)
    opinion = rule_on(evidence, desk=desk, settings=settings, listener=listener)
    if file:
        replace_file(file, redact(opinion.markdown()).encode())
    return opinion


def gather(
    symbol: str,
    on: date | str | None = None,
    *,
    data: str | Path | None = None,
    desk: str | Path | None = None,
    settings: Mapping[str, object] | None = None,
) -> DatedDossier:
    """The half of `ask` that needs the data keys."""
    symbol, day, calendar, profile = _ticker(symbol), parse_day(on), Calendar(STOCKS), _profile(desk, settings)
    if data:
        fetcher = _recorded(Path(data).expanduser(), symbol, day, calendar)
    else:
        fetcher = _live(policy_home(desk), symbol, day, calendar)
    dossier = fetcher.dossier(symbol, profile.agents.analysts)
    if cause := dossier.missing.get("market"):
        raise BadInput(f"{symbol} cannot be judged on {fetcher.today} ({fetcher.feed.name}): {cause}.")
    return DatedDossier(dossier=dossier, day=fetcher.today, is_past=bool(data or day))


def rule_on(
    evidence: DatedDossier,
    *,
    desk: str | Path | None = None,
    settings: Mapping[str, object] | None = None,
    listener: Listener = lambda symbol, turn: None,
) -> Opinion:
    """The half of `ask` that needs the model's key."""
    profile, dossier, day = _profile(desk, settings), evidence.dossier, evidence.day
    with _records_home(policy_home(desk)) as root:
        engine = _engine(root, profile, evidence, listener)
        result, receipt = study(engine, dossier, profile.agents, Calendar(STOCKS), day), engine.finish()
    lacks_model = isinstance(engine, Heuristic) and profile.agents.provider != "heuristic"
    notes = [_NO_MODEL] if lacks_model else list(receipt.notes)
    faults = wrong_figures(result) + ungrounded(result) if result.assessment else []
    return Opinion(
        dossier.symbol, dossier.name, day, engine.name, result, dossier.missing, faults, notes, receipt.usage
    )


def _engine(root: Path, profile: Profile, evidence: DatedDossier, listener: Listener) -> Engine:
    if not (endpoint := engines.endpoint_of(profile.agents)):
        return Heuristic(profile.agents.position_pct)
    notes = [engines.contamination(endpoint, evidence.day)] if evidence.is_past else []
    engine = engines.model_engine(engines.open_models(root, profile, endpoint, private=True), profile, notes)
    engine.listener = listener
    engine.models.start(evidence.day, f"ask {os.urandom(4).hex()}")
    return engine


def _ticker(symbol: str) -> str:
    try:
        return canonical_symbol(symbol.strip().removeprefix("$"))
    except ValueError as error:
        raise BadInput(f"{error}.") from None


def _profile(desk: str | Path | None, settings: Mapping[str, object] | None) -> Profile:
    require_desk(home := policy_home(desk))
    return engines.adjusted(research_profile(home, "ask"), settings or {})


def _fetcher(
    feed: Feed, universe: Universe, symbol: str, day: date, now: datetime, calendar: Calendar
) -> EvidenceFetcher:
    screen = Screen(feed, {*universe.instruments, symbol}, calendar, day)
    if symbol not in feed.bars([symbol]):
        raise BadInput(f"There are no prices for {symbol} before {day} ({feed.name}). Check the ticker.")
    return EvidenceFetcher(feed, screen, universe, STOCKS, day, now)


def _recorded(data: Path, symbol: str, day: date | None, calendar: Calendar) -> EvidenceFetcher:
    from bot.adapters.feeds.recorded import RecordedFeed, universe_of
    from bot.adapters.files.folder import load_dataset

    dataset = load_dataset(data)
    if not (bars := dataset.bars.get(symbol)):
        raise BadInput(f"{data} has no prices for {symbol}.")
    first, last = (date.fromordinal(bars.days[at]) for at in (0, -1))
    if day and not first < day <= calendar.shift(last, 1).day:
        raise BadInput(f"{symbol} cannot be judged on {day}: its prices in {data} run from {first} to {last}.")
    now = premarket(day or last + DAY, calendar)
    feed = RecordedFeed(dataset, SimulatedClock(now), calendar)
    return _fetcher(feed, universe_of(dataset, calendar), symbol, calendar.day_of(now), now, calendar)


def _live(home: Path, symbol: str, day: date | None, calendar: Calendar) -> EvidenceFetcher:
    """The approved symbols, or the shipped ones, stand for the market and the sector."""
    from bot.adapters.feeds.live import LiveFeed, last_served_session
    from bot.adapters.feeds.past import PastFeed

    try:
        keys = data_keys()
    except BadSecrets as error:
        raise BadSecrets(f"{error} Or give a data folder, which needs no key.") from None
    clock, universe = SystemClock(), load_universe(home).of(STOCKS)
    coming = calendar.shift(last_served_session(calendar, clock.now()).day, 1).day
    if day and not date(2016, 1, 1) <= day <= coming:
        raise BadInput(f"{symbol} cannot be judged on {day}: Alpaca's prices serve the days from 2016 to {coming}.")
    if day and (then := premarket(day, calendar)) < clock.now():
        # The desk's earnings dates are those still to come, which say nothing of the next one back then.
        listed = Universe(universe.instruments, {})
        return _fetcher(PastFeed(keys, then), listed, symbol, calendar.day_of(then), then, calendar)
    feed, earnings = LiveFeed(keys, clock), dict(universe.earnings or {})
    with suppress(Unavailable):
        if symbol not in earnings and (expected := feed.earnings_date(symbol)):
            earnings[symbol] = [Earnings(symbol, expected, "finnhub", None)]
    return _fetcher(feed, Universe(universe.instruments, earnings), symbol, coming, clock.now(), calendar)


@contextmanager
def _records_home(home: Path) -> Iterator[Path]:
    """A desk logs the calls, so that they count towards its day's budget. Without one, nothing is left behind."""
    if home != TEMPLATE:
        yield home
        return
    with TemporaryDirectory() as folder:
        yield Path(folder)
