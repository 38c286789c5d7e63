"""The switch in force. A STATUS that cannot be read stops the buying, but not the stops, unless the desk was PAUSED."""

from msgspec import Struct
from msgspec.structs import replace

from bot.core.control import Control, Switch, parse_control
from bot.core.errors import BadInput
from bot.core.paths import CONTROL_PATH, profile_path
from bot.core.ports import Store
from bot.core.stored import indented, read_stored

VERSION = 1


class LastSwitch(Struct):
    v: int
    switch: Switch


def written_control(store: Store) -> Control:
    return parse_control(store.read(CONTROL_PATH))


def control_in_force(store: Store, *profiles: str) -> Control:
    control = written_control(store)
    if control.unclear and any(_last_switch(store, profile) != "PAUSED" for profile in profiles):
        return replace(control, switch="RISK_OFF")
    return control


def unrecorded_switch(store: Store, profile: str) -> Switch | None:
    """The switch, if it is clear and the profile has yet to take note of it."""
    control = written_control(store)
    return None if control.unclear or control.switch == _last_switch(store, profile) else control.switch


def record_switch(store: Store, profile: str) -> None:
    """It is kept apart from the ledger, so that damage to both does not stop the protection."""
    if switch := unrecorded_switch(store, profile):
        store.write(_path(profile), indented(LastSwitch(VERSION, switch)))


def _last_switch(store: Store, profile: str) -> Switch:
    """With no record, the owner may have paused the desk."""
    try:
        return read_stored(LastSwitch, VERSION, store.read(_path(profile)) or b"", _path(profile)).switch
    except BadInput:
        return "PAUSED"


def _path(profile: str) -> str:
    return profile_path(profile, "last-switch.json")
