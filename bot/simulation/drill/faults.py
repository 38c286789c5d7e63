"""The faults that a seed draws, and a run as a process that can die, be suspended or be overtaken at each call."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime
from random import Random

from bot.core.control import Switch
from bot.core.ports import Clock

# Each fault's chance at one opportunity. A seed takes only some of them, so that none hides another.
FAULTS = {
    "death_before_call": 0.004,
    "death_after_call": 0.004,
    "death_before_write": 0.006,
    "death_after_write": 0.006,
    "suspension": 0.002,
    "overlapping_run": 0.002,
    "switch_flip": 0.0007,
    "stop_fires_mid_run": 0.001,
    "stalled_order": 0.08,
    "lost_answer": 0.15,
    "http_429": 0.004,
    "http_5xx": 0.004,
    "lagging_read": 0.48,
    "partial_fill": 0.4,
    "late_rejection": 0.12,
    "slow_cancel": 0.4,
    "stuck_cancel": 0.2,
    "stop_fires_mid_cancel": 0.2,
    "rejected_push": 0.05,
    "lost_push_answer": 0.03,
    "failed_fetch": 0.03,
    "late_wake_up": 0.25,
    "skipped_wake_up": 0.1,
    "repeated_wake_up": 0.25,
}
STRENGTHS = (0, 0, 0, 0.5, 1, 1, 1, 2)
MEANWHILE = ("suspension", "overlapping_run", "switch_flip", "stop_fires_mid_run")
BEFORE_CALL, AFTER_CALL = ("death_before_call", *MEANWHILE), ("death_after_call", *MEANWHILE)
BEFORE_WRITE, AFTER_WRITE = ("death_before_write", *MEANWHILE), ("death_after_write", *MEANWHILE)
# What hurts most happens around an order, and those calls are few.
AROUND_AN_ORDER = 12


class Faults:
    def __init__(self, seed: int, clock: Clock) -> None:
        self.random, self._clock = Random(seed), clock
        self.chances = {kind: chance * self.random.choice(STRENGTHS) for kind, chance in FAULTS.items()}
        self.calm = False
        self.counts: Counter[str] = Counter()
        self.trace: list[tuple[datetime, str]] = []

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def strikes(self, kind: str, where: str, weight: float = 1) -> bool:
        if self.calm or self.random.random() >= self.chances[kind] * weight:
            return False
        self.count(kind, where)
        return True

    def one_of(self, kinds: tuple[str, ...], where: str, weight: float = 1) -> str | None:
        """At most one of several rare faults, for a single throw."""
        if self.calm:
            return None
        throw = self.random.random() / weight
        for kind in kinds:
            if (throw := throw - self.chances[kind]) < 0:
                self.count(kind, where)
                return kind
        return None

    def count(self, kind: str, where: str) -> None:
        self.counts[kind] += 1
        if kind != "lagging_read":  # Too many to read.
            self.note(f"! {kind}: {where}")

    def note(self, text: str) -> None:
        self.trace.append((self._clock.now(), text))


class Death(BaseException):
    """Raised again by every later call, so that no `finally` gets to tidy up."""


class Process:
    def __init__(self, name: str, faults: Faults, switch: Switch, meanwhile: Callable[[str], None]) -> None:
        self.name, self.meanwhile, self._faults = name, meanwhile, faults
        self.dead = False
        self.suffered: list[str] = []
        self.found_bare: set[str] = set()  # Symbols whose lack of a stop is not this run's doing.
        self.switches = {switch}  # Each value that the switch has had during this run.
        self.may_buy = switch == "ACTIVE"  # Whether it has been ACTIVE since this run's last buy.

    def point(self, kinds: tuple[str, ...], where: str, weight: float = 1) -> None:
        if self.dead:
            raise Death
        if kind := self._faults.one_of(kinds, where, weight):
            self.suffered.append(kind)
            if kind.startswith("death"):
                self.dead = True
                raise Death
            self.meanwhile(kind)

    def suffers(self, kinds: tuple[str, ...], where: str, weight: float = 1) -> str | None:
        if kind := self._faults.one_of(kinds, where, weight):
            self.suffered.append(kind)
        return kind
