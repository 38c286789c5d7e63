"""The switch in force. A STATUS that cannot be read stops the buying, but not the stops, unless the desk was PAUSED."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from bot.core.control import Control, Switch, parse_control
from bot.core.errors import BadInput
from bot.core.paths import CONTROL_PATH, LAST_HALT_PATH, profile_path
from bot.core.ports import Store
from bot.core.stored import indented, read_stored

VERSION = 1


class LastSwitch(Struct):
    v: int
    switch: Switch


class LastHalt(Struct):
    v: int
    at: Annotated[datetime, Meta(tz=True)]  # When the owner wrote the halt, which can be long before the bot read it.


def written_control(store: Store) -> Control:
    return parse_control(store.read(CONTROL_PATH))


def control_in_force(store: Store, *profiles: str) -> Control:
    control = written_control(store)
    if control.unclear and any(_last_switch(store, profile) != "PAUSED" for profile in profiles):
        return replace(control, switch="RISK_OFF")
    return control


def unrecorded_switch(store: Store, profile: str) -> Switch | None:
    """Returns the switch's setting if it is readable and differs from the one that this profile last recorded."""
    control = written_control(store)
    return None if control.unclear or control.switch == _last_switch(store, profile) else control.switch


def record_switch(store: Store, profile: str) -> None:
    """Stores the switch outside the ledger, so that stops are still mended if both it and control.md are damaged."""
    if switch := unrecorded_switch(store, profile):
        store.write(_path(profile), indented(LastSwitch(VERSION, switch)))


def is_halted_after(store: Store, moment: datetime) -> bool:
    """Whether the owner has given a halt since that moment. A damaged record must not block a halt or a resume."""
    with suppress(BadInput):
        return read_stored(LastHalt, VERSION, store.read(LAST_HALT_PATH) or b"", LAST_HALT_PATH).at > moment
    return False


def record_halt(store: Store, at: datetime) -> None:
    if not is_halted_after(store, at):
        store.write(LAST_HALT_PATH, indented(LastHalt(VERSION, at.replace(microsecond=0))))


def _last_switch(store: Store, profile: str) -> Switch:
    """Returns the switch as last recorded. With no record it is PAUSED, since the owner may have paused the desk."""
    try:
        return read_stored(LastSwitch, VERSION, store.read(_path(profile)) or b"", _path(profile)).switch
    except BadInput:
        return "PAUSED"


def _path(profile: str) -> str:
    return profile_path(profile, "last-switch.json")
