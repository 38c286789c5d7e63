from datetime import date

from bot.adapters.files.folder import load_dataset
from tests.support import cli
from tests.support.live_desk import LiveDesk
from tests.support.models_desk import evidence_desk


def test_a_fetched_folder_can_be_backtested(tmp_path, proxy):
    desk, data = LiveDesk(tmp_path, proxy, remote=False), tmp_path / "data"
    fetched = desk.bullpen("data", "fetch", "--out", data, "--symbols", "aapl,NONE", "--json").ok()
    assert fetched.json["bars"] == {"AAPL": 110, "SPY": 110}
    assert "NONE" in fetched.err and "SEC_USER_AGENT is not set" in fetched.err and "rule is off" in fetched.err
    ran = cli.bullpen("backtest", "--data", data, "--profile", "cautious", "--out", tmp_path / "out", "--json").ok()
    assert ran.json["fills"] > 0
    assert desk.bullpen("data", "fetch", "--out", data).code == 2
    assert "ALPACA_API_KEY_ID" in desk.bullpen("data", "fetch", "--out", tmp_path / "more", keys=False).err


def test_a_fetched_folder_gives_the_evidence_that_the_live_feeds_gave(tmp_path, proxy):
    desk, data = evidence_desk(tmp_path, proxy, ("AAPL", "MSFT"), remote=False).at("08:00"), tmp_path / "data"
    desk.market.news[:] = desk.market.news[2:8]  # A folder knows a headline only from the next day.
    desk.edgar.file("AAPL", "2026-02-20", "10-K")
    del desk.edgar.companies["MSFT"]
    propose = ("propose", "--profile", "cautious", "--symbols", "AAPL", "--dry-run", "--json")

    def evidence(result):
        sources = result.ok().json["packet"]["studies"][0]["sources"]
        return {s["kind"]: (s["as_of"], s["figures"], s["links"], s.get("notes", [])[-2:]) for s in sources}

    live = evidence(desk.bullpen(*propose))
    fetched = desk.at("21:00").bullpen("data", "fetch", "--out", data, "--from", "2025-01-01", "--news").ok()
    assert "No filings of MSFT" in fetched.err and "MSFT from 2025-01-02" in fetched.err
    assert (data / "earnings.csv").read_text().split() == ["symbol,date", "AAPL,2026-01-28", "AAPL,2026-04-14"]
    where = ("--desk", cli.new_desk(tmp_path / "other", "ACTIVE"), "--data", data, "--now", "2026-03-02T08:00")
    recorded = evidence(cli.bullpen(*propose, *where))
    for kind in ("setting", "fundamentals", "events", "news"):
        live[kind][1].pop("benchmark_change_today_pct", None)  # A folder has no trades from before the open.
        assert recorded[kind] == live[kind]
    assert recorded["market"][1].items() <= live["market"][1].items()

    (data / "companies" / "AAPL.json").write_text('{"v": 1, "accounts": 3}')
    refused = cli.bullpen(*propose, *where)
    assert refused.code == 2 and "AAPL.json" in refused.err and "fetch the data again" in refused.err


def test_a_split_before_the_folders_first_day_is_applied_to_the_count_of_shares(tmp_path, proxy):
    desk, data = evidence_desk(tmp_path, proxy, remote=False), tmp_path / "data"
    desk.market.add_split("AAPL", date(2026, 2, 23), 4)
    desk.bullpen("data", "fetch", "--out", data, "--from", "2026-02-25", "--insider-forms", 0).ok()
    company, today = load_dataset(data).companies["AAPL"], date(2026, 2, 27)
    assert company.accounts_on(today).shares_on(today, load_dataset(data).actions) == 4 * 2_730_000_000
    assert company.filings.known_on(today).insiders_from == date(2026, 2, 19)
