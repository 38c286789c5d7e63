"""The strategy that a backtest or a comparison was given, and the profile that goes with it."""

import re
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from inspect import ismodule
from os import PathLike
from pathlib import Path
from typing import Self

from bot.adapters.files.policy import load_shipped_profile, profile_names, save_profile
from bot.adapters.files.text import read_bytes
from bot.app.profiles import find_profile, require_desk
from bot.app.strategies import desk_strategy, with_desks_packages
from bot.core.policy import Profile
from bot.research.strategies.strategy import MAX_BYTES, Strategy, file_of, load_strategy, strategy_of

PORTFOLIO, DEFAULT_PROFILE = "portfolio", "cautious"


@dataclass(frozen=True)
class Idea:
    """With neither a file nor an object, the strategy is the one that the profile names."""

    is_given: bool = False
    file: Path | None = None
    source: bytes = b""
    given: object = None

    @classmethod
    def of(cls, strategy: object, settings: Mapping[str, object] | None) -> tuple[Self, dict[str, object]]:
        """From a name, a path or an object. The settings come back with the strategy's name among them."""
        settings = dict(settings or {})
        if isinstance(strategy, PathLike) or (isinstance(strategy, str) and strategy.lower().endswith(".py")):
            file = Path(strategy).expanduser()
            name = re.sub(r"^-|[^\w-]", "_", file.stem, flags=re.ASCII)[:40]
            return cls(True, file, read_bytes(file, str(file), MAX_BYTES)), settings | {"agents.strategy": name}
        if isinstance(strategy, str):
            return cls(True), settings | {"agents.strategy": strategy}
        return cls(strategy is not None, given=strategy), settings

    def profile(self, home: Path, name: str | None) -> Profile:
        """The shipped portfolio profile serves in a desk that lacks its file."""
        require_desk(home)
        name = (name or (PORTFOLIO if self.is_given else DEFAULT_PROFILE)).lower()
        is_lacking = name == PORTFOLIO and name not in profile_names(home)[0]
        return load_shipped_profile(home, name) if is_lacking else find_profile(home, name)

    def strategy(self, profile: Profile, home: Path) -> Strategy:
        if self.file:
            return with_desks_packages(load_strategy(profile.agents.strategy, self.source, file=str(self.file)), home)
        if self.given is not None:
            return strategy_of(self.given)
        return desk_strategy(home, profile.agents.strategy, own_process=False)

    def own_copy(self) -> Self:
        """With a copy of its object. An attribute that cannot be copied, such as a lock or an open file, is shared."""
        shared: dict[int, object] = {}
        copied = given = self.given
        for part in () if ismodule(given) else (*getattr(given, "__dict__", {}).values(), given):
            try:
                copied = deepcopy(part, shared.copy())
            except Exception:  # Each library refuses in a way of its own.
                copied = shared[id(part)] = part
        return replace(self, given=copied)

    def save(self, desk: Path, profile: Profile, *, is_changed: bool) -> None:
        """So that a saved backtest holds the strategy and the settings that it ran under."""
        if self.file:
            (path := desk / file_of(profile.agents.strategy)).parent.mkdir(exist_ok=True)
            path.write_bytes(self.source)
        if is_changed or profile.name not in profile_names(desk)[0]:
            save_profile(desk, profile)
