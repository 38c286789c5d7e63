"""Shows each turn on stderr as a model makes it."""

from threading import Lock

from bot.cli.engines import desk_endpoint, lost_key
from bot.cli.output import Line, show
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
        with speaking:
            show([Line(said.text, said.style, 0, f"{symbol} {said.label}".strip()), *claims], stderr=True)

    engine.listener = hear
    return True
