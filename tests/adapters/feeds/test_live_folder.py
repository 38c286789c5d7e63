import math
from datetime import date, timedelta
from decimal import Decimal

import pytest

from bot.adapters.feeds.live_folder import Fetched, fetch_folder
from bot.adapters.files.folder import load_dataset
from bot.core.errors import BadInput, Unavailable
from bot.core.market import Dividend, Instrument, Split
from tests.support.alpaca_rig import AlpacaRig

INSTRUMENTS = {
    "BRK.B": Instrument("BRK.B", 'Berkshire, "B"', "Financials", "stock"),
    "XLK": Instrument("XLK", "Technology", "Information Technology", "fund"),
    "NONE": Instrument("NONE", "Unlisted", "Energy", "stock"),
}


@pytest.fixture
def rig(proxy):
    rig = AlpacaRig(proxy)
    for symbol, closes in {"BRK.B": [400.5, 402, 201.25], "XLK": [90, 91, 92], "SPY": [600, 601, 602]}.items():
        rig.market.set_history(symbol, closes)
    return rig


def fetch(rig, out, **options):
    return fetch_folder(rig.keys, rig.clock, out, INSTRUMENTS, date(2026, 1, 1), date(2026, 12, 31), **options)


def test_a_fetched_folder_reads_back_as_a_backtests_data(rig, tmp_path):
    rig.set_price("SPY", 610)  # Today is not over.
    rig.market.add_split("BRK.B", date(2026, 3, 2), 2)
    rig.market.add_dividend("SPY", date(2026, 2, 27), "1.7")
    for number in range(60):
        rig.market.add_news("BRK.B", f"Café {number}", rig.clock.now() - timedelta(days=4, minutes=number))
    assert fetch(rig, tmp_path, news=True) == Fetched({"BRK.B": 3, "SPY": 3, "XLK": 3}, ["NONE"], 1, 1, 60)
    data = load_dataset(tmp_path)
    assert data.bars["BRK.B"].close.tolist() == [400.5, 402, 201.25]
    assert data.actions == (Dividend("SPY", date(2026, 2, 27), Decimal("1.7")), Split("BRK.B", date(2026, 3, 2), 2))
    assert [data.instruments[symbol] for symbol in ("BRK.B", "XLK")] == [INSTRUMENTS["BRK.B"], INSTRUMENTS["XLK"]]
    assert {found.text for found in data.headlines["BRK.B"]} == {f"Café {number}" for number in range(60)}


def test_a_folder_with_no_actions_reads_back_too(rig, tmp_path):
    rig.market.set_history("BRK.B", [400.5, 402, 402.5])
    fetch(rig, tmp_path)
    assert load_dataset(tmp_path).actions == ()


def test_a_failed_fetch_writes_nothing(rig, tmp_path):
    rig.alpaca.fail("GET */corporate-actions", times=math.inf)
    with pytest.raises(Unavailable):
        fetch(rig, tmp_path / "data")
    assert not any(tmp_path.iterdir())


def test_a_folder_in_use_is_not_overwritten(rig, tmp_path):
    (tmp_path / "splits.csv").write_text("mine")
    with pytest.raises(BadInput, match="empty folder"):
        fetch(rig, tmp_path)
