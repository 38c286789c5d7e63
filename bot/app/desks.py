"""Opens a profile of a desk, with the adapters that its policy, its history and the secrets call for."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path

from bot.adapters.clocks import SimulatedClock
from bot.adapters.feeds.finnhub import Finnhub
from bot.adapters.files.policy import AGENTS, bare_profile, load_universe, profile_names
from bot.adapters.secrets import secret
from bot.adapters.stores.folder import FolderStore
from bot.adapters.stores.git import GitStore, open_store
from bot.adapters.stores.memory import MemoryStore
from bot.app.engines import adjusted, make_engine
from bot.app.prices import refuse_foreign
from bot.app.profiles import count_profiles, find_profile, parse_time, require_desk
from bot.app.strategies import desk_strategy
from bot.app.venues import Connection, live_broker, live_feed
from bot.app.workers import by_workers
from bot.core.calendar import Calendar
from bot.core.errors import BadInput, Problem, StrategyFailed
from bot.core.market import STOCKS
from bot.core.paths import SHARED_MODELS, SHARED_RESEARCH, profile_path
from bot.core.policy import Profile, Universe
from bot.core.ports import Store
from bot.core.tools import AskServer
from bot.research.strategies.declared import Declared
from bot.routines.adopt import last_profile
from bot.routines.desk import Desk, Mode, Scoring, Services
from bot.routines.earnings import trusted_universe

# A run on recorded prices advances its clock as it waits, so a rerun's `--now` may be a little behind the ledger.
CLOCK_SLACK = timedelta(minutes=15)
NO_INSTRUMENTS = Universe({}, {})  # An empty list of approved instruments, which blocks every buy.


def open_profile(
    root: Path,
    name: str,
    data: Path | None = None,
    now: str | None = None,
    *,
    read_only: bool = False,
    fetch: bool = True,
    settings: Mapping[str, object] | None = None,
    connection: Connection | None = None,
) -> Desk:
    """With `read_only`, writes stay in memory. Without `fetch`, the local files are used with no pull from git."""
    require_desk(root)
    if (data is None) != (now is None):
        raise BadInput("A data folder and a moment go together: the prices, and the time in them at which to act.")
    connection = connection or Connection(root)
    clock = connection.clock
    store: Store = open_store(root, clock, [f"{profile_path(name.lower())}/"])
    clock.while_waiting = store.keep_lease
    if fetch and not (read_only and data):  # A dry run on recorded prices must work offline, so it skips the pull.
        store.refresh()
    store = MemoryStore(store) if read_only else store
    profile, problems, is_copy = usable_profile(root, name, store)
    profile, calendar = adjusted(profile, settings or {}), Calendar(profile.market)
    services = _live_services(root, profile, connection)
    # A store's paths identify its lease, so listing the profile's folder keeps two profiles from sharing one.
    shared_paths = [SHARED_RESEARCH, SHARED_MODELS, f"{SHARED_MODELS}/{profile.name}"]
    shared = None if read_only else open_store(root, clock, shared_paths)
    drafts = None if read_only else FolderStore(root / ".bullpen" / "drafts")
    if data and now:
        from bot.adapters.brokers.local import LocalBroker
        from bot.adapters.feeds.recorded import RecordedFeed, universe_of
        from bot.adapters.files.folder import load_dataset

        declared = Declared()
        with suppress(StrategyFailed):  # A broken strategy is reported later, after the exit orders have run.
            declared = desk_strategy(root, profile.agents.strategy).declared
        dataset, simulated = load_dataset(data, None, root, declared.watch), SimulatedClock(parse_time(now, calendar))
        feed = RecordedFeed(dataset, simulated, calendar, costs=profile.costs)
        broker = partial(LocalBroker, profile.name, feed, simulated, calendar, store, costs=profile.costs)
        services = replace(services, broker=lambda _: broker(), feed=lambda _: feed, earnings=None)
        universe, label = NO_INSTRUMENTS if is_copy else universe_of(dataset, calendar, declared.symbols), dataset.label
        refuse_foreign(universe.instruments, "A desk")
        desk = Desk(
            Mode.REPLAY, profile, universe, store, simulated, calendar, services, label, problems, shared, drafts
        )
        _check_replay(desk, now)
        simulated.moment = max(simulated.moment, desk.ledger.last_at)
        return desk
    universe, mistakes = _universe(root)
    universe, problems = NO_INSTRUMENTS if is_copy else universe.of(profile.market), (*mistakes, *problems)
    return Desk(Mode.LIVE, profile, universe, store, clock, calendar, services, "", problems, shared, drafts)


def _live_services(root: Path, profile: Profile, connection: Connection) -> Services:
    mcp: AskServer | None = None
    if profile.agents.mcp and profile.market is STOCKS:  # The tool server has no prices for coins.
        from bot.adapters.mcp_client import ask_server

        mcp = ask_server
    return Services(
        broker=lambda desk: live_broker(desk, connection),
        feed=lambda desk: live_feed(desk, connection),
        engine=partial(make_engine, root),
        strategy=lambda desk: desk_strategy(root, desk.profile.agents.strategy),
        scoring=partial(_scoring, root),
        earnings=Finnhub(key, connection.clock) if (key := secret("FINNHUB_API_KEY")) else None,
        universe=trusted_universe,
        mcp=mcp,
        workers=by_workers if profile.agents.workers else None,
    )


def _scoring(root: Path) -> Scoring:
    from bot.app.league.table import weekly_news
    from bot.simulation.shadows.advance import work_out

    return Scoring(work_out, count_profiles(root), partial(weekly_news, root))


def usable_profile(root: Path, name: str, store: Store) -> tuple[Profile, tuple[Problem, ...], bool]:
    """The profile, its mistakes, and whether its last good copy is in use. Exits must run despite a bad file."""
    try:
        return find_profile(root, name), (), False
    except BadInput as error:
        if {problem.file for problem in error.problems} == {AGENTS}:
            return find_profile(root, name, agents_file=False), tuple(error.problems), False
        if name.lower() in profile_names(root)[0] and (file := last_profile(store, name.lower())):
            return bare_profile(name.lower(), file), tuple(error.problems), True
        raise


def _universe(root: Path) -> tuple[Universe, tuple[Problem, ...]]:
    """The approved instruments and any mistakes in their files. A mistake blocks all buys, but not the exits."""
    try:
        return load_universe(root), ()
    except BadInput as error:
        return NO_INSTRUMENTS, tuple(error.problems)


def _check_replay(desk: Desk, now: str) -> None:
    """Refuses a run on recorded prices that would write to a live ledger, or at a time before the ledger's end."""
    profile, store, calendar = desk.profile, desk.store, desk.calendar
    opening, last_at = desk.ledger.book.opening, desk.ledger.last_at
    if opening and not opening.label:
        raise BadInput(f"{profile.name} trades live prices on {opening.venue}. Use recorded prices on another desk.")
    if not opening and isinstance(store, GitStore) and store.is_hosted:
        raise BadInput(
            f"This would push a simulated ledger to this desk's remote, and {profile.name} could then not trade live "
            "prices. Try it on a desk of its own (`bullpen init DIR`), or as a dry run."
        )
    if desk.clock.now() + CLOCK_SLACK < last_at:
        reached = last_at.astimezone(calendar.zone).isoformat(timespec="minutes")
        raise BadInput(f"{now} is in the past for {profile.name}, whose ledger has reached {reached}.")
