"""This host's clock and our calendar, against the broker's."""

from collections.abc import Iterator
from datetime import timedelta

from bot.adapters.brokers.alpaca import AlpacaBroker
from bot.adapters.clocks import SystemClock
from bot.cli.doctor.findings import Diagnosis, some
from bot.core.market import STOCKS
from bot.routines.desk import Desk

NOTICEABLE_S = 30
AHEAD = timedelta(days=90)


def checks(desk: Desk) -> Iterator[Diagnosis]:
    broker = desk.broker
    error_s = (SystemClock().now() - desk.clock.now()).total_seconds()
    if abs(error_s) < NOTICEABLE_S:
        yield Diagnosis("clock", "ok", f"Within {NOTICEABLE_S} s of the broker's.")
    else:
        detail = f"This host is {abs(error_s):,.0f} s {'ahead of' if error_s > 0 else 'behind'} the broker."
        yield Diagnosis(
            "clock", "warn", f"{detail} The desk goes by the broker's time.", "Switch on network time (NTP)."
        )
    if isinstance(broker, AlpacaBroker) and desk.calendar.market is STOCKS:
        span = desk.today(), desk.today() + AHEAD
        if differing := set(broker.sessions(*span)) ^ set(desk.calendar.sessions(*span)):
            days = some(sorted({str(session.day) for session in differing}))
            remedy = "Raise the version of `holidays` in requirements.txt."
            yield Diagnosis("calendar", "fail", f"Ours and Alpaca's differ on {days}.", remedy)
        else:
            yield Diagnosis("calendar", "ok", f"Ours and Alpaca's agree for the next {AHEAD.days} days.")
