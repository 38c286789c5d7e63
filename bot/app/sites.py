"""Reads a desk for the dashboard, and writes the pages into a folder of their own."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from bot.adapters.clocks import SystemClock
from bot.adapters.cores import do_on_cores
from bot.adapters.files.league import has_league
from bot.adapters.files.listings import read_instruments
from bot.adapters.files.policy import INSTRUMENTS, load_universe, profile_names
from bot.adapters.stores.folder import FolderStore
from bot.app.desks import usable_profile
from bot.app.league.table import league_wait, read_picks
from bot.app.profiles import count_profiles, require_desk
from bot.app.records import in_desks_currency
from bot.core.calendar import Calendar
from bot.core.errors import BadInput, Problem
from bot.core.policy import Profile, Universe
from bot.core.switch import control_in_force
from bot.league.picks import EntrantWeek
from bot.league.table import LeagueTable
from bot.ledger.history import History, collector_paused
from bot.reports.failed_runs import read_outages
from bot.reports.scoreboard import build_scoreboard
from bot.reports.site.pages import plan_site
from bot.reports.site.record import Record, Site
from bot.routines.approval import awaiting_review
from bot.routines.plan_store import PlanStore
from bot.routines.timetable import Timetable
from bot.watchlist.record import WatchRecord

log = logging.getLogger(__name__)

MANIFEST = ".bullpen-site"
MANIFEST_HEAD = "Version 1. `bullpen site` wrote these files, and replaces only these:"


def build_site(root: Path, out: Path) -> list[str]:
    """Builds the dashboard and returns the paths that it wrote. No page is replaced until all have been rendered."""
    require_desk(root)
    before = _earlier_output(out)
    with collector_paused(), in_desks_currency(root):
        made = plan_site(_read_site(root), do_on_cores)
        if foreign := [path for path in made if path not in before and (out / path).exists()]:
            raise BadInput(f"{out / foreign[0]} was not written by `bullpen site`. Move it, or choose another folder.")
        # List the files before writing them, so that after a crash the next build still knows them as its own.
        _write(out / MANIFEST, "\n".join([MANIFEST_HEAD, *sorted({*before, *made})]))
        _write_pages(made, out)
    if stale := before - made.keys():
        for file in list(out.rglob("*.*")):
            if file.relative_to(out).as_posix() in stale:
                file.unlink()
    _write(out / MANIFEST, "\n".join([MANIFEST_HEAD, *sorted(made)]))
    return sorted(made)


def _write_pages(pages: dict[str, Callable[[], str]], out: Path) -> None:
    """Writes each page to a draft folder as it is rendered, since ten years of pages take over 100 MB of memory."""
    with TemporaryDirectory(prefix=".draft-", dir=out) as name:
        draft = Path(name)

        def write(path: str) -> None:
            (draft / path).write_bytes(pages[path]().encode())

        for folder in {path.rpartition("/")[0] for path in pages}:
            for top in (draft, out):
                (top / folder).mkdir(exist_ok=True)
        do_on_cores([partial(write, path) for path in pages])
        for path in pages:
            (draft / path).replace(out / path)


def _earlier_output(out: Path) -> set[str]:
    if (out / MANIFEST).is_file():
        return set((out / MANIFEST).read_text("utf-8", "replace").splitlines()[1:])
    if out.exists() and any(out.iterdir()):
        raise BadInput(f"{out} holds something other than a Bullpen site. Choose a new or empty folder.")
    return set()


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())


def _read_site(root: Path) -> Site:
    """Reads all that the pages show. A bad policy file or ledger is reported on them, and does not stop the build."""
    now, store, (names, problems) = SystemClock().now(), FolderStore(root), profile_names(root)
    universe, profiles = _readable_universe(root, problems), []
    for name in names:
        try:
            profile, mistakes, _ = usable_profile(root, name, store)
            profiles.append(profile)
            problems += mistakes
        except BadInput as error:
            problems += error.problems
    profiles.sort(key=lambda each: (each.file.market != "stocks", each.file.delay_min))
    records, damaged = [], {}
    for profile in profiles:
        try:
            records.append(_read_record(root, profile, universe, now))
        except BadInput as error:
            damaged[profile.name] = str(error)
            log.warning("%s has no pages. %s", profile.name, error)
    shown = [each for each in records if each.entries or each.outages]
    league, weeks, fault = _readable_league(root)
    if not (league and league.labels):  # A league's backtest copies profiles that never run, so hide them.
        shown = shown or [each for each in records if each.profile.file.enabled and not damaged]
    control = control_in_force(store, *(each.name for each in profiles))
    if league and league.labels and not shown:  # A league's backtest may have no control.md, which is no mistake there.
        control = replace(control, problems=())
    watchlist, watchlist_fault = _readable_watchlist(store)
    return Site(
        shown,
        control,
        universe,
        list(dict.fromkeys(problems)),
        now,
        damaged=damaged,
        has_league=has_league(root),
        league=league,
        league_weeks=weeks,
        league_fault=fault,
        league_wait=league_wait(root),
        watchlist=watchlist,
        watchlist_fault=watchlist_fault,
    )


def _readable_league(root: Path) -> tuple[LeagueTable | None, dict[str, list[EntrantWeek]], str]:
    """The league's table, its picks and any error. A damaged league must not stop the profiles' pages."""
    try:
        table, weeks = read_picks(root)
    except BadInput as error:
        return None, {}, str(error)
    return table if table.entrants else None, weeks, ""


def _readable_watchlist(store: FolderStore) -> tuple[WatchRecord | None, str]:
    try:
        return WatchRecord(store), ""
    except BadInput as error:
        return None, str(error)


def _readable_universe(root: Path, problems: list[Problem]) -> Universe:
    try:
        return load_universe(root)
    except BadInput as error:
        problems += error.problems
        is_listed = all(problem.file != INSTRUMENTS for problem in error.problems)
        return Universe(read_instruments(root / INSTRUMENTS, INSTRUMENTS) if is_listed else {}, {})


def _read_record(root: Path, profile: Profile, universe: Universe, now: datetime) -> Record:
    store, name = FolderStore(root), profile.name
    replayed, plans = History(store, name).whole(), PlanStore(store, name)
    book, timetable = replayed.book, Timetable(Calendar(profile.market), profile.file.delay_min)
    # A profile that is switched off goes on running for as long as it holds anything.
    is_live = book.opening and not book.opening.label and (profile.file.enabled or book.holdings)
    entries, for_review = list(replayed.entries()), None
    with suppress(BadInput):  # A damaged plan is reported by the runs, and must not stop the profile's pages.
        for_review = awaiting_review(store, profile, (entry.event for entry in entries), now)
    return Record(
        profile=profile,
        switch=control_in_force(store, name).switch,
        board=build_scoreboard(store, name, replayed, universe.sectors(), count_profiles(root)),
        book=book,
        entries=entries,
        for_review=for_review,
        outages=read_outages(store, name),
        read_packet=lambda packet_id: store.read(plans.path("packets", packet_id)),
        close_due=timetable.upcoming("close", book, now).due if is_live else None,
    )
