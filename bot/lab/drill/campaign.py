"""Many seeds, added up."""

from collections import Counter
from collections.abc import Callable, Iterable

from msgspec import Struct, field

from bot.lab.drill.dice import FAULTS
from bot.lab.drill.scenario import Played, play
from bot.lab.drill.terrain import ALPACA, Terrain


class Campaign(Struct):
    seeds: int = 0
    faults: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(FAULTS, 0)))
    exercised: Counter[str] = field(default_factory=Counter)
    refusals: Counter[str] = field(default_factory=Counter)
    violations: Counter[str] = field(default_factory=Counter)
    failing_seeds: list[int] = field(default_factory=list)
    shown: Played | None = None  # The first seed that failed, or else the first.


def run_seeds(
    seeds: Iterable[int], terrain: Terrain = ALPACA, on_seed: Callable[[], object] = lambda: None
) -> Campaign:
    campaign = Campaign()
    for seed in seeds:
        played = play(seed, terrain)
        campaign.seeds += 1
        campaign.faults.update(played.faults)
        campaign.exercised.update(played.exercised)
        campaign.refusals.update(played.refusals)
        campaign.violations.update(code for code, _ in played.violations)
        if not campaign.shown or (played.violations and not campaign.failing_seeds):
            campaign.shown = played
        if played.violations:
            campaign.failing_seeds.append(seed)
        on_seed()
    return campaign
