"""One run as a process: at each call that it makes, it can die, be suspended, or have the world change around it."""

from collections.abc import Callable

from bot.core.control import Switch
from bot.lab.drill.dice import Dice

MEANWHILE = ("suspension", "overlapping_run", "switch_flip", "stop_fires_mid_run")
BEFORE_CALL, AFTER_CALL = ("death_before_call", *MEANWHILE), ("death_after_call", *MEANWHILE)
BEFORE_WRITE, AFTER_WRITE = ("death_before_write", *MEANWHILE), ("death_after_write", *MEANWHILE)
# What hurts most happens around an order, and those calls are few.
AROUND_AN_ORDER = 12


class Death(BaseException):
    """Raised again by every later call, so that no `finally` gets to tidy up."""


class Process:
    def __init__(self, name: str, dice: Dice, switch: Switch, meanwhile: Callable[[str], None]) -> None:
        self.name, self.meanwhile, self._dice = name, meanwhile, dice
        self.dead = False
        self.suffered: list[str] = []
        self.found_bare: set[str] = set()  # Symbols whose lack of a stop is not this run's doing.
        self.switches = {switch}  # Each value that the switch has had during this run.
        self.may_buy = switch == "ACTIVE"  # Whether it has been ACTIVE since this run's last buy.

    def point(self, kinds: tuple[str, ...], where: str, weight: float = 1) -> None:
        if self.dead:
            raise Death
        if kind := self._dice.one_of(kinds, where, weight):
            self.suffered.append(kind)
            if kind.startswith("death"):
                self.dead = True
                raise Death
            self.meanwhile(kind)

    def suffers(self, kinds: tuple[str, ...], where: str, weight: float = 1) -> str | None:
        if kind := self._dice.one_of(kinds, where, weight):
            self.suffered.append(kind)
        return kind
