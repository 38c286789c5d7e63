"""League entrants that are a person or an outside agent, and submit a file of scores by pull request."""

from datetime import date
from pathlib import Path

from bot.adapters.clocks import SystemClock
from bot.adapters.files.league import FEWEST_STOCKS, LEAGUE, STOCKS_FILE, has_league, load_league, read_scores
from bot.adapters.secrets import excerpt
from bot.adapters.stores.folder import FolderStore
from bot.app.profiles import require_desk
from bot.core.documents import read_document
from bot.core.errors import BadInput, Problem
from bot.core.league import ENTRIES, ENTRY_PATH, LeagueEntry, entrant_name
from bot.core.ports import Store
from bot.core.text import shown
from bot.league import schedule
from bot.league.record import Forecast
from bot.league.rounds import RoundDraft

FINGERPRINT = "outside"  # An outside entrant's method cannot be hashed, so its fingerprint never changes.


def submit_scores(root: Path, file: Path, name: str) -> tuple[LeagueEntry, list[str]]:
    """Writes the entry for the next round that is still open. Also returns the symbols that are not in the league."""
    require_desk(root)
    if not has_league(root):
        raise BadInput(f"This desk has no {LEAGUE}. Its owner can add it with `bullpen league init`.")
    league, store = load_league(root), FolderStore(root, paths=[ENTRIES])
    try:
        name = entrant_name(name.strip()).lower()
    except ValueError as error:
        raise BadInput(f"{shown(name)} cannot be a name: {error}.") from None
    if name in map(str.lower, league.entrants):
        raise BadInput(f"{name} is an entrant in {LEAGUE}. Choose a name of your own.")
    scores, unlisted = read_scores(file, league.stocks)
    if len(scores) < FEWEST_STOCKS or len(set(scores.values())) == 1:
        cause = f"it scores {len(scores)} of the stocks in {STOCKS_FILE}"
        raise BadInput(Problem(str(file), 0, cause, f"Score at least {FEWEST_STOCKS}, and not all alike."))
    entry = LeagueEntry(version=1, day=open_round(store), entrant=name, scores=scores)
    store.write(entry.path, entry.model_dump_json(indent=1).encode() + b"\n")
    return entry, unlisted


def open_round(store: Store) -> date:
    """The first round that is not committed and whose week has not begun."""
    today, made = schedule.CALENDAR.day_of(SystemClock().now()), schedule.recorded(store, "rounds")
    session = schedule.first_session(today)
    while session.day <= today or (made and session.day <= made[-1]):
        session = schedule.following(session.day)
    return session.day


def read_entry(path: str, content: bytes) -> LeagueEntry:
    entry = read_document(LeagueEntry, content, path)
    if entry.path != path or entry.day != schedule.first_session(entry.day).day:
        cause = "its place is not that of its entrant and round"
        raise BadInput(Problem(path, 0, cause, "Write it with `bullpen league submit`."))
    return entry


def checked_entry(root: Path, path: str, content: bytes) -> LeagueEntry:
    """Reads a pull request's entry. Raises BadInput if merging it now would not enter it in a round."""
    entry, store = read_entry(path, content), FolderStore(root, paths=())
    if entry.day not in (schedule.round_due(store, SystemClock().now()), open_round(store)):
        remedy = f"The next is that of {open_round(store)}: run `bullpen league submit` again."
        raise BadInput(Problem(path, 0, f"the round of {entry.day} is not open", remedy))
    if not has_league(root) or entry.entrant in load_league(root).entrants:
        raise BadInput(Problem(path, 0, f"{LEAGUE} is missing, or has an entrant of this name", "Choose another name."))
    return entry


def outside_forecasts(store: Store, draft: RoundDraft) -> dict[str, Forecast]:
    """Reads the entries that exist when the round is committed. An entry that is merged later never counts."""
    found = {}
    for file in store.names(f"{ENTRIES}/{draft.day}"):
        path, name = f"{ENTRIES}/{draft.day}/{file}", file.removesuffix(".json")
        if ENTRY_PATH.fullmatch(path) and name not in (*draft.forecasts, *draft.unfinished):
            try:
                scores, error = read_entry(path, store.read(path) or b"").scores, ""
            except BadInput as mistake:
                scores, error = {}, excerpt(str(mistake))
            found[name] = draft.forecast(name, "outside", FINGERPRINT, scores, error=error)
    return found
