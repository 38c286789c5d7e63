"""The faults that a seed draws, and a run as a process that can die, be suspended or be overtaken at each call."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from random import Random

from bot.core.control import Switch
from bot.core.ports import Clock

# Each fault's chance at one opportunity. A seed enables only some faults, so that one does not mask another.
FAULTS = {
    "death_before_call": 0.004,
    "death_after_call": 0.004,
    "death_before_write": 0.006,
    "death_after_write": 0.006,
    "suspension": 0.002,
    "overlapping_run": 0.002,
    "switch_flip": 0.0007,
    "stop_fires_mid_run": 0.001,
    "owner_acts_mid_run": 0.001,
    "halt_mid_run": 0.0004,
    "stalled_order": 0.08,
    "slow_order": 0.08,
    "missing_position": 0.02,
    "busy_key": 0.2,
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
    "git_down": 0.06,
    "damaged_ledger": 0.04,
    "rewound_ledger": 0.1,
    "mistyped_status": 0.05,
    "halt": 0.1,
    "untradable": 0.08,
    "delisting": 0.008,
    "blocked_account": 0.04,
    "shorting_turned_on": 0.1,
    "corporate_action": 0.5,
    "transfer": 0.1,
    "hand_buy": 0.08,
    "hand_sale": 0.06,
    "pending_buy": 0.1,
    "owners_stop": 0.05,
    "hand_over": 0.08,
    "late_wake_up": 0.25,
    "skipped_wake_up": 0.1,
    "repeated_wake_up": 0.25,
}
STRENGTHS = (0, 0, 0, 0.5, 1, 1, 1, 2)
MEANWHILE = ("suspension", "overlapping_run", "switch_flip", "stop_fires_mid_run", "owner_acts_mid_run", "halt_mid_run")
BEFORE_CALL, AFTER_CALL = ("death_before_call", *MEANWHILE), ("death_after_call", *MEANWHILE)
BEFORE_WRITE, AFTER_WRITE = ("death_before_write", *MEANWHILE), ("death_after_write", *MEANWHILE)
# Faults are this many times likelier around an order, since those calls are few and the most dangerous.
AROUND_AN_ORDER = 12


class Faults:
    def __init__(self, seed: int, clock: Clock, never: Collection[str] = ()) -> None:
        self.random, self.clock = Random(seed), clock
        self.chances = {kind: chance * self.random.choice(STRENGTHS) for kind, chance in FAULTS.items()}
        self.chances |= dict.fromkeys(never, 0)
        self.calm = False
        self.counts: Counter[str] = Counter()
        self.trace: list[tuple[datetime, str]] = []

    @contextmanager
    def suspended(self) -> Iterator[None]:
        was_calm, self.calm = self.calm, True
        try:
            yield
        finally:
            self.calm = was_calm

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def strikes(self, kind: str, where: str, weight: float = 1) -> bool:
        if self.calm or self.random.random() >= self.chances[kind] * weight:
            return False
        self.count(kind, where)
        return True

    def one_of(self, kinds: tuple[str, ...], where: str, weight: float = 1) -> str | None:
        """Draws one random number, and returns the fault among `kinds` that it selects, if any."""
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
        if kind != "lagging_read":  # Lagging reads are so common that they would flood the trace.
            self.note(f"! {kind}: {where}")

    def note(self, text: str) -> None:
        self.trace.append((self.clock.now(), text))


class Death(BaseException):
    """Simulates a killed process. Every later call raises it again, so that no `finally` block can clean up."""


class Process:
    def __init__(self, name: str, faults: Faults, switches: set[Switch], meanwhile: Callable[[str], None]) -> None:
        self.name, self.meanwhile, self._faults = name, meanwhile, faults
        self.started = faults.clock.now()
        self.has_bought = False
        self.dead = False
        self.suffered: list[str] = []
        self.found_bare: set[str] = set()  # Symbols whose stop was missing or being cancelled at the run's start.
        self.not_its_doing: set[str] = set()  # Symbols that the owner or another run changed during this run.
        self.overtaken_in: set[str] = set()  # Symbols in which another run sent an order during this run.
        self.git_is_down = False
        self.lease_ends: datetime | None = None  # Set while this run believes that it holds the lease.
        self.left_shorting_on = False  # Whether this run's request to turn shorting off has failed.
        self.is_surprised = False  # Whether the owner traded or moved money during this run.
        self.switches = set(switches)  # Every value that this run could validly have read from the switch.
        self.may_buy = "ACTIVE" in switches  # Whether the switch has been ACTIVE since this run's last buy.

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
