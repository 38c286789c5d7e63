"""Which profiles a wake-up concerns, from the files alone. It is all that an idle wake-up runs."""

from pathlib import Path

from msgspec import Struct, field

from bot.adapters.files.policy import profile_names
from bot.adapters.secrets import PLAIN_NAMES_PROFILE, profile_prefix
from bot.cli.venues import venue_of, why_quiet
from bot.cli.wiring import open_desk
from bot.core.errors import BadInput, BullpenError
from bot.core.events import AccountOpened, Routine
from bot.core.spelling import shown
from bot.routines.desk import Desk
from bot.routines.wake import is_idle


class Job(Struct, frozen=True):
    """A row of the workflow's matrix."""

    profile: str
    prefix: str  # Of its secrets' names.
    local: bool


class Roll(Struct):
    jobs: list[Job] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    site: bool = False  # Whether the dashboard is to be built afterwards.


def call_roll(root: Path, only: Routine | None, profile: str, *, force: bool) -> Roll:
    names, problems = profile_names(root)
    names.sort(key=lambda name: name != PLAIN_NAMES_PROFILE)
    if profile and profile not in names:
        raise BadInput(f"There is no profile {shown(profile)}. This desk has: {', '.join(names)}.")
    roll, desks = Roll(failures=list(map(str, problems))), {name: _open(root, name) for name in names}
    openings = {name: opening for name, desk in desks.items() if desk and (opening := desk.ledger.book.opening)}
    for name in [profile] if profile else names:
        if not profile and (first := _same_account(name, openings)):
            remedy = f"Give {name} the keys of another, then start Wake by hand with that profile and force."
            roll.failures.append(f"{name} was not run: {first} trades the same account. {remedy}")
        # A profile whose files cannot be read still gets its job, which fails alone and reports why.
        elif (desk := desks[name]) is None or _has_work(desk, only, force):
            roll.jobs.append(Job(name, profile_prefix(name), bool(desk and venue_of(desk) == "local")))
            roll.site |= force or bool(desk and has_news_for_the_site(desk, only))
    return roll


def has_news_for_the_site(desk: Desk, only: Routine | None = None) -> bool:
    """Twice a trading day. The runs between change little, and each build is billed."""
    agenda = desk.timetable.agenda(desk.ledger.book, desk.clock.now(), only)
    return bool(desk.ledger.book.opening and (agenda.find("open") or agenda.find("close")))


def _open(root: Path, name: str) -> Desk | None:
    try:
        desk = open_desk(root, name, read_only=True, fetch=False)
        desk.ledger  # noqa: B018 (read now, so that a damaged one is caught here)
    except BullpenError:
        return None
    return desk


def _has_work(desk: Desk, only: Routine | None, force: bool) -> bool:
    if force and desk.profile.file.enabled:
        return True
    if why_quiet(desk):
        return False
    if desk.ledger.book.opening:
        return not is_idle(desk, only)
    # It may only be waiting for its keys, which this job cannot see. Trying it round the clock would cost minutes.
    return desk.timetable.agenda(desk.ledger.book, desk.clock.now(), only).find("premarket") is not None


def _same_account(name: str, openings: dict[str, AccountOpened]) -> str | None:
    """A job sees only its own keys, so only the ledgers show that two profiles share an account. The first keeps it."""
    if not (own := openings.get(name)) or own.venue == "local":
        return None
    first = min((other for other in openings if openings[other].account == own.account), key=lambda o: openings[o].day)
    return None if first == name else first
