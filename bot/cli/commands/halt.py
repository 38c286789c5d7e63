from pathlib import Path

import click

from bot.app.comments import MEANINGS, halt_desk
from bot.app.profiles import require_desk
from bot.cli import options
from bot.cli.output import Result


@click.command()
@click.option("--pause", is_flag=True, help="Set PAUSED, which also stops exits and stop repairs.")
@options.desk_command
def halt(root: Path, pause: bool) -> Result:
    """Set the switch to RISK_OFF and push it. To resume, edit memory/control.md."""
    require_desk(root)
    switch = halt_desk(root, pause=pause)
    return Result({"switch": switch}, [f"The switch is {switch}. {MEANINGS[switch]}"])
