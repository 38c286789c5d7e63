"""The league's two files under `policy/`: adds them to a desk, checks them, and says what an edit changes."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from bot.adapters.files.league import (
    LEAGUE,
    STOCKS_FILE,
    entrant_problem,
    entrant_profile,
    has_league,
    league_prices,
    load_entrants,
    load_league,
)
from bot.adapters.files.policy import AGENTS, TEMPLATE
from bot.app.deployment import copy_into
from bot.app.engines import endpoint_of
from bot.app.profiles import require_desk
from bot.app.strategies import desk_strategy, index_problems
from bot.core.errors import BadInput, Problem, StrategyFailed
from bot.core.league import ENTRIES, OF_LEAGUE, Entrant, League
from bot.core.market import STOCKS
from bot.core.policy import Policy, Profile
from bot.core.text import counted, shorten, suggest
from bot.reports.preview import Change
from bot.research.strategies.strategy import file_of, load_strategy

_RAISES_THE_BAR = "It starts with no record, and raises the bar for every entrant."


def add_league(root: Path) -> list[str]:
    """Copies in the league's files that the desk lacks, and returns their paths. No file is overwritten."""
    require_desk(root)
    missing = [path for path in (LEAGUE, STOCKS_FILE) if not (root / path).exists()]
    copy_into(root, {Path(path): TEMPLATE / path for path in missing})
    return missing


def league_problems(root: Path, policy: Policy | None = None) -> list[Problem]:
    """The mistakes in the league's files. Having no league is a mistake only if a profile follows an entrant."""
    problems = [
        problem for each in (policy.profiles.values() if policy else ()) for problem in _follower_problems(root, each)
    ]
    if not has_league(root):
        return problems
    try:
        load_league(root)
    except BadInput as error:
        problems += error.problems
    with suppress(BadInput):
        for name, entrant in load_entrants(root).items():
            problems += _entrant_problems(root, name, entrant)
    return problems


def _follower_problems(root: Path, profile: Profile) -> list[Problem]:
    if not profile.agents.strategy.startswith(OF_LEAGUE):
        return []
    outside = (path.stem for path in (root / ENTRIES).glob("*/*.json"))
    name, known = profile.agents.strategy.removeprefix(OF_LEAGUE), {*_league(root).entrants, *outside}
    if name in known and profile.market is STOCKS:
        return []
    cause = f"the league has no entrant {name} that scores {profile.file.market}"
    return [
        Problem(profile.agent_origins["strategy"], 0, cause, suggest(name, sorted(known - {name})) if known else "")
    ]


def _entrant_problems(root: Path, name: str, entrant: Entrant) -> list[Problem]:
    try:
        if entrant.strategy:
            if not (root / file_of(entrant.strategy)).is_file():
                load_strategy(entrant.strategy)
            elif stocks := _league(root).stocks:
                return _symbol_problems(root, entrant.strategy, stocks)
        else:
            endpoint_of(entrant_profile(root, name, entrant).agents, wants_model=bool(entrant.model))
    except BadInput as error:
        if all(problem.file != AGENTS for problem in error.problems):
            return [entrant_problem(name, error)]
    return []


def _symbol_problems(root: Path, name: str, stocks: Collection[str]) -> list[Problem]:
    with suppress(StrategyFailed):  # `check` reports a strategy that cannot be loaded elsewhere.
        strategy = desk_strategy(root, name)
        try:
            strategy.symbols_among(stocks)
        except StrategyFailed as error:
            return list(error.problems)
        return index_problems(strategy, league_prices(root), "the league")
    return []


def league_changes(before: Path, after: Path) -> Iterator[Change]:
    old, new = _league(before), _league(after)
    for name in {**old.entrants, **new.entrants}:
        was, now = old.entrants.get(name), new.entrants.get(name)
        if now is None:
            yield Change("other", f"League: {name} leaves. Its record stays.")
        elif was is None:
            yield Change("other", f"League: {name} enters, with {_settings(now)}. {_RAISES_THE_BAR}")
        elif was != now:
            limits = {"free_tier", "headers", "max_output_tokens"}
            is_same = was.model_dump(exclude=limits) == now.model_dump(exclude=limits)
            effect = "It keeps its record." if is_same else f"That makes a new entrant. {_RAISES_THE_BAR}"
            yield Change("other", f"League: {name} changes to {_settings(now)}. {effect}")
    shared = old.stocks.keys() & new.stocks.keys()
    for symbols, what in (
        (new.stocks.keys() - shared, "added, from the next round"),
        (old.stocks.keys() - shared, "dropped, though a round already made still counts them"),
        ({each for each in shared if old.stocks[each].sector != new.stocks[each].sector}, "given another sector"),
    ):
        if symbols:
            yield Change(
                "other", f"League: {counted(len(symbols), 'stock')} {what}: {shorten(', '.join(sorted(symbols)), 300)}"
            )


def _league(root: Path) -> League:
    try:
        return load_league(root)
    except BadInput:
        return League({}, {})


def _settings(entrant: Entrant) -> str:
    given = entrant.model_dump(exclude_unset=True)
    return ", ".join(f"{key} = {shorten(str(value), 200)}" for key, value in given.items())
