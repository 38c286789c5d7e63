"""Shows each turn on stderr as a model makes it."""

import sys
from threading import Lock

import click

from bot.app.engines import desk_endpoint, lost_key
from bot.cli.output import Line, printable, show
from bot.cli.screens import turn_blocks
from bot.core.errors import BullpenError
from bot.core.evidence import Turn
from bot.routines.desk import Desk


def watch_debate(desk: Desk) -> bool:
    """False when no model will speak. A missing key fails here, before any evidence is fetched."""
    engine, endpoint = desk.engine, desk_endpoint(desk)
    if endpoint is None:
        return False
    if cause := lost_key(desk):
        raise BullpenError(cause)
    endpoint.key()
    from bot.research.model import ModelEngine

    assert isinstance(engine, ModelEngine)
    speaking = Lock()

    def hear(symbol: str, turn: Turn) -> None:
        said, *claims = turn_blocks([turn])
        assert isinstance(said, Line)
        label = f"{symbol} {said.label}".strip()
        with speaking:
            if sys.stderr.isatty():
                show([Line(said.text, said.style, 0, label), *claims], stderr=True)
            else:  # A log needs no layout, which would be most of this process's work in a large sweep.
                lines = [f"{label} {said.text}", *(f"    · {claim.text}" for claim in turn.claims)]
                click.echo(printable("\n".join(lines)), err=True)

    engine.listener = hear
    return True
