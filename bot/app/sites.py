"""Reads a desk for the dashboard, and writes the pages into a folder of their own."""

from datetime import datetime
from pathlib import Path

from bot.adapters.clocks import SystemClock
from bot.adapters.files.policy import load_profiles, load_universe
from bot.adapters.stores.folder import FolderStore
from bot.analytics.audit import read_published
from bot.app.profiles import require_desk
from bot.app.records import read_scoreboard
from bot.core.calendar import Calendar
from bot.core.control import parse_control
from bot.core.errors import BadInput
from bot.core.paths import CONTROL_PATH
from bot.core.policy import Profile, Universe
from bot.ledger.history import History, collector_paused
from bot.reports.site.pages import render_site
from bot.reports.site.record import Record, Site
from bot.routines.plan_store import PlanStore
from bot.routines.timetable import Timetable

MANIFEST = ".bullpen-site"
MANIFEST_HEAD = "Version 1. `bullpen site` wrote these files, and replaces only these:"


def build_site(root: Path, out: Path) -> list[str]:
    """The paths that it wrote. Nothing is written until every page has been made."""
    require_desk(root)
    before = _earlier_output(out)
    with collector_paused():
        made = render_site(_read_site(root))
    if foreign := [path for path in made if path not in before and (out / path).exists()]:
        raise BadInput(f"{out / foreign[0]} was not written by `bullpen site`. Move it, or choose another folder.")
    _write(out / MANIFEST, "\n".join([MANIFEST_HEAD, *sorted({*before, *made})]))  # First, in case of a crash.
    for path, text in made.items():
        _write(out / path, text)
    for file in list(out.rglob("*.*")):
        if (path := file.relative_to(out).as_posix()) in before and path not in made:
            file.unlink()
    _write(out / MANIFEST, "\n".join([MANIFEST_HEAD, *sorted(made)]))
    return sorted(made)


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
    now, universe = SystemClock().now(), load_universe(root)
    profiles = sorted(
        load_profiles(root, agents_file=False).values(),
        key=lambda each: (each.file.market != "stocks", each.file.delay_min),
    )
    records = [_read_record(root, profile, universe, now) for profile in profiles]
    shown = [each for each in records if each.entries] or [each for each in records if each.profile.file.enabled]
    return Site(shown, parse_control(FolderStore(root).read(CONTROL_PATH)), universe, now)


def _read_record(root: Path, profile: Profile, universe: Universe, now: datetime) -> Record:
    store, name = FolderStore(root), profile.name
    replayed, published, plans = History(store, name).whole(), read_published(store, name), PlanStore(store, name)
    book, timetable = replayed.book, Timetable(Calendar(profile.market), profile.file.delay_min)
    is_live = book.opening and not book.opening.label and profile.file.enabled
    return Record(
        profile=profile,
        board=read_scoreboard(root, name, replayed),
        book=book,
        entries=list(replayed.entries()),
        sectors=universe.sectors() | (published.sectors if published else {}),
        read_packet=lambda packet_id: store.read(plans.path("packets", packet_id)),
        close_due=timetable.upcoming("close", book, now).due if is_live else None,
    )
