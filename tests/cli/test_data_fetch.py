from tests.support import cli
from tests.support.live_desk import LiveDesk


def test_a_fetched_folder_can_be_backtested(tmp_path, proxy):
    desk, data = LiveDesk(tmp_path, proxy, remote=False), tmp_path / "data"
    fetched = desk.bullpen("data", "fetch", "--out", data, "--symbols", "aapl,NONE", "--json").ok()
    assert fetched.json["bars"] == {"AAPL": 110, "SPY": 110}
    assert "NONE" in fetched.err
    ran = cli.bullpen("backtest", "--data", data, "--profile", "cautious", "--out", tmp_path / "out", "--json").ok()
    assert ran.json["fills"] > 0
    assert desk.bullpen("data", "fetch", "--out", data).code == 2
    assert "ALPACA_API_KEY_ID" in desk.bullpen("data", "fetch", "--out", tmp_path / "more", keys=False).err
