"""What a backtest keeps of its data folder, which its results are read without."""

import msgspec

from bot.analytics.shadow_record import ForwardReturn
from bot.core.paths import profile_path
from bot.core.ports import Store
from bot.core.stored import Versioned, read_stored

VERSION = 1


class BacktestFacts(Versioned):
    sectors: dict[str, str]  # The folder's, which the caps went by. The desk's instruments.csv played no part.
    outcomes: list[ForwardReturn]


def write_backtest_facts(store: Store, profile: str, sectors: dict[str, str], outcomes: list[ForwardReturn]) -> None:
    content = msgspec.json.encode(BacktestFacts(VERSION, sectors, outcomes))
    store.write(profile_path(profile, "backtest.json"), content + b"\n")


def read_backtest_facts(store: Store, profile: str) -> BacktestFacts | None:
    content = store.read(path := profile_path(profile, "backtest.json"))
    return None if content is None else read_stored(BacktestFacts, VERSION, content, path)
