"""The facts that a backtest saves from its data folder, so that its results can be read without that folder."""

import msgspec

from bot.analytics.shadow_record import ForwardReturn
from bot.core.paths import profile_path
from bot.core.ports import Store
from bot.core.stored import Versioned, read_stored

VERSION = 1


class BacktestFacts(Versioned):
    sectors: dict[str, str]  # The data folder's sectors, which the limits used in place of instruments.csv.
    outcomes: list[ForwardReturn]


def write_backtest_facts(store: Store, profile: str, sectors: dict[str, str], outcomes: list[ForwardReturn]) -> None:
    content = msgspec.json.encode(BacktestFacts(VERSION, sectors, outcomes))
    store.write(profile_path(profile, "backtest.json"), content + b"\n")


def read_backtest_facts(store: Store, profile: str) -> BacktestFacts | None:
    content = store.read(path := profile_path(profile, "backtest.json"))
    return None if content is None else read_stored(BacktestFacts, VERSION, content, path)
