"""Opens a profile of a desk, with the adapters that its policy, its history and the secrets call for."""

from datetime import timedelta
from pathlib import Path

from bot.adapters.broker_clock import BrokerClock
from bot.adapters.clocks import SimulatedClock
from bot.adapters.feeds.finnhub import Finnhub
from bot.adapters.files.policy import AGENTS, bare_profile, load_universe, profile_names
from bot.adapters.secrets import secret
from bot.adapters.stores.folder import FolderStore
from bot.adapters.stores.git import GitStore, open_store
from bot.adapters.stores.memory import MemoryStore
from bot.cli.desks import count_profiles, find_profile, parse_time, require_desk
from bot.cli.engines import make_engine
from bot.cli.venues import live_broker, live_feed
from bot.core.calendar import Calendar
from bot.core.errors import BadInput, Problem
from bot.core.market import STOCKS
from bot.core.policy import Profile, Universe
from bot.core.ports import Store
from bot.routines.desk import Desk, Scoring
from bot.routines.last_profile import last_profile

# A run under --now can sleep on its clock, so the same --now again may fall a little behind the ledger.
CLOCK_SLACK = timedelta(minutes=15)


def open_desk(
    root: Path,
    name: str,
    data: Path | None = None,
    now: str | None = None,
    *,
    read_only: bool = False,
    fetch: bool = True,
) -> Desk:
    """`read_only` keeps every write in memory. Without `fetch`, the files are taken as they are here."""
    require_desk(root)
    if (data is None) != (now is None):
        raise BadInput("--data and --now go together: the prices, and the moment in them at which to act.")
    clock = BrokerClock(root)
    store: Store = open_store(root, clock, [f"memory/{name.lower()}/"])
    clock.while_waiting = store.keep_lease
    if fetch and not (read_only and data):  # A dry run on recorded prices touches nothing, and works offline.
        store.refresh()
    store = MemoryStore(store) if read_only else store
    profile, problems, is_copy = _profile(root, name, store)
    if data and now:
        desk = _on_recorded_prices(root, profile, store, data, now)
    else:
        desk = _on_live_prices(root, profile, store, clock)
    desk.problems += problems
    if is_copy:
        desk.universe = Universe({}, {})  # Nothing is approved, so nothing is bought.
    desk.make_scoring = lambda: _scoring(root)
    if profile.agents.mcp and profile.market is STOCKS:  # The tool server has no coins' prices.
        from bot.adapters.mcp_client import ask_server

        desk.ask_mcp = ask_server
    if profile.agents.workers:
        from bot.cli.sweeps import sweep

        desk.workers = lambda briefing, dossiers: sweep(desk, briefing, dossiers)
    if not read_only:
        # The second path admits nothing more. It tells apart the holds of profiles that share a clone.
        desk.shared_store = open_store(root, clock, ["memory/shared/", f"memory/shared/{profile.name}/"])
        desk.drafts = FolderStore(root / ".bullpen" / "drafts")
    return desk


def _scoring(root: Path) -> Scoring:
    from bot.simulation.shadows.advance import advance

    return Scoring(advance, count_profiles(root))


def _on_live_prices(root: Path, profile: Profile, store: Store, clock: BrokerClock) -> Desk:
    calendar = Calendar(profile.market)
    universe, problems = _universe(root)
    desk: Desk = Desk(
        profile,
        universe.of(profile.market),
        store,
        clock,
        calendar,
        make_broker=lambda: live_broker(desk, clock),
        make_feed=lambda: live_feed(desk),
        make_engine=lambda: make_engine(root, desk),
        problems=problems,
        earnings_feed=Finnhub(key, clock) if (key := secret("FINNHUB_API_KEY")) else None,
    )
    return desk


def _profile(root: Path, name: str, store: Store) -> tuple[Profile, tuple[Problem, ...], bool]:
    """The exits must run whatever the mistake, if need be on the last good copy. The flag says when that is used."""
    try:
        return find_profile(root, name), (), False
    except BadInput as error:
        if {problem.file for problem in error.problems} == {AGENTS}:
            return find_profile(root, name, agents_file=False), tuple(error.problems), False
        if name.lower() in profile_names(root)[0] and (file := last_profile(store, name.lower())):
            return bare_profile(name.lower(), file), tuple(error.problems), True
        raise


def _universe(root: Path) -> tuple[Universe, tuple[Problem, ...]]:
    """A mistake in these files approves nothing, but the exits must still run."""
    try:
        return load_universe(root), ()
    except BadInput as error:
        return Universe({}, {}), tuple(error.problems)


def _on_recorded_prices(root: Path, profile: Profile, store: Store, data: Path, now: str) -> Desk:
    from bot.adapters.brokers.local import LocalBroker
    from bot.adapters.feeds.recorded import RecordedFeed, universe_of
    from bot.adapters.files.folder import load_dataset

    calendar, dataset = Calendar(profile.market), load_dataset(data)
    clock = SimulatedClock(parse_time(now, calendar, "--now"))
    feed = RecordedFeed(dataset, clock, calendar)
    desk: Desk = Desk(
        profile,
        universe_of(dataset, calendar),
        store,
        clock,
        calendar,
        make_broker=lambda: LocalBroker(profile.name, feed, clock, calendar, store),
        make_feed=lambda: feed,
        make_engine=lambda: make_engine(root, desk),
        label=dataset.label,
    )
    opening, last_at = desk.ledger.book.opening, desk.ledger.last_at
    if opening and not opening.label:
        raise BadInput(f"{profile.name} trades live prices on {opening.venue}. Use --data on another desk.")
    if not opening and isinstance(store, GitStore) and store.is_hosted:
        raise BadInput(
            f"--data would push a simulated ledger to this desk's remote, and {profile.name} could then not trade live "
            "prices. Try it on a desk of its own (`bullpen init DIR`), or add --dry-run."
        )
    if clock.moment + CLOCK_SLACK < last_at:
        reached = last_at.astimezone(calendar.zone).isoformat(timespec="minutes")
        raise BadInput(f"--now {now} is in the past for {profile.name}, whose ledger has reached {reached}.")
    clock.moment = max(clock.moment, last_at)
    return desk
