from pathlib import Path

import click

from bot.adapters.clocks import SystemClock
from bot.adapters.stores.git import open_store
from bot.cli import options
from bot.cli.desks import require_desk
from bot.cli.output import Result
from bot.core.control import CONTROL_PATH, Switch, parse_control, with_switch

MEANINGS = {
    "RISK_OFF": "Nothing more is bought. Exits and stop repairs go on.",
    "PAUSED": "No order is sent or cancelled. Stops that rest at the broker stay, but none is repaired.",
}


def halt_desk(root: Path, *, pause: bool) -> Switch:
    """Only ever tightens: a desk that is PAUSED stays so."""
    store = open_store(root, SystemClock(), [CONTROL_PATH])
    store.refresh()
    content = store.read(CONTROL_PATH)
    switch: Switch = "PAUSED" if pause or parse_control(content).switch == "PAUSED" else "RISK_OFF"
    store.write(CONTROL_PATH, with_switch(content, switch))
    store.commit(f"Set the switch to {switch}")
    return switch


@click.command()
@click.option("--pause", is_flag=True, help="Set PAUSED, which also stops exits and stop repairs.")
@options.desk_command
def halt(root: Path, pause: bool) -> Result:
    """Set the switch to RISK_OFF and push it. To resume, edit memory/control.md."""
    require_desk(root)
    switch = halt_desk(root, pause=pause)
    return Result({"switch": switch}, [f"The switch is {switch}. {MEANINGS[switch]}"])
