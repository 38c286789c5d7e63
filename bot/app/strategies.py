"""A desk's strategy files: loading one, and what `check` and a preview say of them. None of this runs one."""

import ast
import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from bot.adapters import packages
from bot.adapters.files.policy import TEMPLATE
from bot.adapters.own_process import call_isolated
from bot.adapters.packages import REQUIREMENTS
from bot.adapters.stores.folder import FolderStore
from bot.core.errors import BadInput, Problem, StrategyFailed, attempt
from bot.core.league import OF_LEAGUE
from bot.core.policy import YAHOO, Policy, PriceSource
from bot.reports.preview import Change
from bot.research.strategies.declared import imports_in
from bot.research.strategies.strategy import FOLDER, Strategy, file_of, load_strategy

log = logging.getLogger(__name__)


def desk_strategy(root: Path, name: str, *, own_process: bool = True) -> Strategy:
    """Raises StrategyFailed. Only work that the owner starts by hand, such as a backtest, turns `own_process` off."""
    if name.startswith(OF_LEAGUE):
        from bot.league.shortlist import entrant_scores

        return entrant_scores(name, FolderStore(root, paths=()))
    if not (path := root / file_of(name)).is_file():
        return load_strategy(name)
    strategy = load_strategy(name, source := path.read_bytes())
    if not own_process:
        return with_desks_packages(strategy, root)

    def isolate(function: Callable[[bytes], bytes], argument: bytes, limit_s: float) -> bytes:
        """Packages are installed only now, so that no exit and no other strategy waits for them."""
        folder = packages.install(root) if imports_in(ast.parse(source)) else None
        return call_isolated(function, argument, limit_s, folder)

    return replace(strategy, isolate=isolate)


def with_desks_packages(strategy: Strategy, root: Path) -> Strategy:
    """So that in this process it may import only what it would have on a schedule."""
    return replace(strategy, vet_import=partial(_import_fault, root))


def _import_fault(root: Path, module: str) -> tuple[str, str] | None:
    if not (providers := packages.providers_of(module)):
        cause = f"it imports {module}, which no installed package holds"
        return cause, f"A scheduled run has only this one file, and the packages that {REQUIREMENTS} pins."
    try:
        pins = {name: version for name, version in packages.read_pins(root).items() if name in providers}
    except BadInput as error:
        return f"it imports {module}, and its packages cannot be read", str(error)
    if pins:
        missing = packages.missing_pins(pins)
        return (missing, packages.how_to_install(root)) if missing else None
    line = f"{providers[0]}=={packages.installed_version(providers[0])}"
    if root != TEMPLATE:
        return f"it imports {module}, which a scheduled run would not have", f"Add {line} to {REQUIREMENTS}."
    _say_once(f"To run this strategy on a schedule, a desk needs {line} in {REQUIREMENTS}.")
    return None  # Without a desk there is no schedule, and no file to list it in.


@cache
def _say_once(text: str) -> None:
    log.warning(text)


def _import_problems(root: Path, strategy: Strategy, pins: dict[str, str]) -> Iterator[Problem]:
    """Of the imports that are sure to run. A package that is not installed here may hold a module of any name."""
    imports = [node for node in ast.parse(strategy.source).body if isinstance(node, ast.Import | ast.ImportFrom)]
    for module, line in imports_in(ast.Module([*imports], [])).items():
        providers = packages.providers_of(module)
        is_unpinned = not pins.keys() & providers if providers else all(map(packages.installed_version, pins))
        if is_unpinned and (fault := _import_fault(root, module)):
            yield Problem(strategy.file, line, *fault)


def index_problems(strategy: Strategy, prices: PriceSource, user: str) -> list[Problem]:
    """A problem if WATCH names an index that the scheduled prices of `user`, a profile or the league, lack."""
    if prices == YAHOO or not (indexes := [each for each in strategy.declared.watch if each.startswith("^")]):
        return []
    cause = f"WATCH has {', '.join(indexes)}, but the prices of {user} include no index"
    return [Problem(strategy.file, 0, cause, 'Keep it as a file in policy/series/, or set prices = "yahoo".')]


def strategy_problems(root: Path, policy: Policy | None) -> list[Problem]:
    """In every file of the folder, and in every strategy that a profile names."""
    profiles, problems = list(policy.profiles.values()) if policy else [], list[Problem]()
    pins = attempt(problems, packages.read_pins, root)
    for name in sorted({profile.agents.strategy for profile in profiles} | _sources(root).keys()):
        try:
            strategy = desk_strategy(root, name)
            if strategy.isolate and pins is not None:
                problems += _import_problems(root, strategy, pins)
            for profile in (each for each in profiles if policy and each.agents.strategy == name):
                strategy.with_params(profile.file.params)
                if policy and profile.file.enabled:
                    problems += index_problems(strategy, profile.file.prices, f"the profile {profile.name}")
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


def package_changes(before: Path, after: Path) -> Iterator[Change]:
    old, new = attempt([], packages.read_pins, before) or {}, packages.read_pins(after)
    changed = [
        f"{name} {old.get(name, 'none')} → {new.get(name, 'none')}"
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]
    if changed:  # Dropping a pin loosens too, since another package may then bring in any version of it.
        warning = "Nothing was installed for this preview. Once merged, a package's code can run with no sandbox."
        yield Change("loosens", f"{REQUIREMENTS}: {', '.join(changed)}. {warning}")


def _sources(root: Path) -> dict[str, bytes]:
    return {path.stem: path.read_bytes() for path in (root / FOLDER).glob("[!.]*.py") if path.is_file()}
