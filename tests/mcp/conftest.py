import json

import pytest

from tests.support.markets import flat, rising, scaled, write_folder
from tests.support.tool_server import http_server


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """LATE is listed, BBB splits and a headline appears only after the server's clock. OLD has a long history."""
    prices = {"AAA": rising(), "BBB": scaled(rising(start=80, daily_pct=0.15), "2025-03-10", 0.5), "SPY": flat()}
    prices |= {"LATE": rising("2025-03-17"), "OLD": scaled(flat("2020-01-02"), "2025-02-03", 0.25)}
    headlines = {"2025-02-27": "AAA raises its outlook", "2025-03-05": "AAA is taken over"}
    news = [json.dumps({"symbol": "AAA", "date": day, "headline": text}) for day, text in headlines.items()]
    earnings, splits = ["AAA,2025-04-24", "BBB,2025-04-25"], ["BBB,2025-03-10,2", "OLD,2025-02-03,4"]
    return write_folder(tmp_path_factory.mktemp("data"), prices, news=news, earnings=earnings, splits=splits)


@pytest.fixture(scope="session")
def url(data):
    with http_server("--data", data, "--now", "2025-03-03T09:40", "--allow-host", "desk.test") as address:
        yield address
