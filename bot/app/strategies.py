"""A desk's strategy files: loading one, and what `check` and a preview say of them. None of this runs one."""

from collections.abc import Iterator
from pathlib import Path

from bot.adapters.own_process import call_isolated
from bot.adapters.stores.folder import FolderStore
from bot.core.errors import Problem, StrategyFailed
from bot.core.league import OF_LEAGUE
from bot.core.policy import Policy
from bot.reports.preview import Change
from bot.research.strategies.strategy import FOLDER, Strategy, file_of, load_strategy


def desk_strategy(root: Path, name: str, *, own_process: bool = True) -> Strategy:
    """Raises StrategyFailed. Only work that the owner starts by hand, such as a backtest, turns `own_process` off."""
    if name.startswith(OF_LEAGUE):
        from bot.league.shortlist import entrant_scores

        return entrant_scores(name, FolderStore(root, paths=()))
    path = root / file_of(name)
    return load_strategy(name, path.read_bytes() if path.is_file() else None, call_isolated if own_process else None)


def strategy_problems(root: Path, policy: Policy | None) -> list[Problem]:
    """In every file of the folder, and in every strategy that a profile names."""
    profiles, problems = list(policy.profiles.values()) if policy else [], []
    for name in sorted({profile.agents.strategy for profile in profiles} | _sources(root).keys()):
        try:
            strategy = desk_strategy(root, name)
            for profile in (each for each in profiles if policy and each.agents.strategy == name):
                strategy.with_params(profile.file.params)
                if policy and profile.file.enabled:
                    strategy.symbols_among(policy.universe.of(profile.market).instruments)
        except StrategyFailed as error:
            problems += error.problems
    return problems


def strategy_changes(before: Path, after: Path, policy: Policy) -> Iterator[Change]:
    old, new = _sources(before), _sources(after)
    for name in sorted(old.keys() | new.keys()):
        if name not in new:
            yield Change("other", f"{file_of(name)} is removed.")
        elif old.get(name) != new[name]:
            users = ", ".join(each.name for each in policy.profiles.values() if each.agents.strategy == name)
            yield Change(
                "loosens",
                f"{file_of(name)} {'changes' if name in old else 'is new'}, and is used by {users or 'no profile'}. "
                "It was not run for this preview. Once merged it can run with no sandbox, so read it first.",
            )


def _sources(root: Path) -> dict[str, bytes]:
    return {path.stem: path.read_bytes() for path in (root / FOLDER).glob("[!.]*.py") if path.is_file()}
