"""The drill with the real BinanceBroker on the line: each signed request meets the drill's faults at the stand-in.

Requests skip the socket, so that a simulated death can unwind the run. For more seeds than the tests take:

    python -m tests.support.binance_drill 200
"""

import json
import sys
from types import SimpleNamespace
from unittest.mock import patch
from urllib.parse import urlencode

from bot.adapters.brokers import binance_api
from bot.adapters.brokers.binance import BinanceBroker
from bot.adapters.brokers.binance_wire import STRATEGY_ID
from bot.core.errors import Unavailable
from bot.simulation.drill import world
from bot.simulation.drill.connection import ACCOUNT, Connection
from bot.simulation.drill.scenario import run_seeds
from bot.simulation.drill.venue_spec import BINANCE
from tests.support.binance import HOST, Binance, Refusal
from tests.support.binance_rig import KEYS
from tests.support.proxy import Request


class Line(Binance):
    """One run's view of a seed's stand-in."""

    def __init__(self, binance, connection):
        self.__dict__ = dict(vars(binance), connection=connection)

    def moment(self, what):
        try:
            return self.connection._read(what)
        except Unavailable as error:
            raise Refusal(-1001, str(error), 503) from None

    def place(self, request):
        return self.connection.submit(request)

    def withdraw(self, order):
        self.connection.cancel(order)

    def request(self, method, url, params, headers, **_):
        """In the place of a requests.Session."""
        answer = self(Request(HOST, method, f"{url.partition(HOST)[2]}?{urlencode(params or {})}", headers, b""))
        return SimpleNamespace(status_code=answer.status, headers={}, content=json.dumps(answer.body).encode())


def _stand_in(exchange, clock):
    binance = Binance(exchange, clock, checked=False)
    binance.strategies |= {ticket.order.client_id: STRATEGY_ID for ticket in exchange.tickets.values()}
    return binance


def drill(seeds):
    def connect(exchange, invariants, process, faults, clock, calendar):
        if not hasattr(exchange, "stand_in"):
            exchange.stand_in = _stand_in(exchange, clock)
        testnet = binance_api.Testnet(KEYS, clock)
        testnet._http._session = Line(
            exchange.stand_in, Connection(exchange, invariants, process, faults, clock, calendar)
        )
        return BinanceBroker(testnet, ACCOUNT, exchange.prices)

    with patch.object(world, "Connection", connect):
        return run_seeds(seeds, BINANCE)


if __name__ == "__main__":
    done = drill(range(int(sys.argv[1])))
    print(f"{done.seeds} seeds, {done.faults.total()} faults, {dict(done.exercised)}")
    print(f"violations {dict(done.violations)} in seeds {done.failing_seeds}")
    sys.exit(bool(done.failing_seeds))
