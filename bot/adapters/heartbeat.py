"""Tells an outside monitor that a run went well. The monitor can then warn when no run comes at all."""

from bot.adapters.http import Http
from bot.adapters.secrets import secret
from bot.core.errors import Unavailable
from bot.core.ports import Clock

NAME = "HEARTBEAT_URL"


def beat(clock: Clock) -> bool:
    """Pings the monitor, or returns False if none is set. The URL is a secret, so no error includes it."""
    if not (url := secret(NAME)):
        return False
    if not url.lower().startswith("https://"):
        raise Unavailable(f"{NAME} does not start with https://")
    try:
        Http(url, clock, timeout_s=5).get("")
    except Unavailable:
        raise Unavailable(f"The monitor at {NAME} did not take the heartbeat") from None
    return True
