import re
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from bot.adapters.files.contracts import fit
from bot.adapters.files.edits import with_instrument
from bot.adapters.files.league import load_stocks, read_scores
from bot.adapters.files.policy import TEMPLATE, check_desk, load_policy, load_profiles, load_universe
from bot.adapters.files.toml import read_toml
from bot.core.errors import BadInput
from bot.core.market import Instrument
from bot.core.policy import Contract, Percent

CAUTIOUS = "policy/profiles/cautious.toml"
EARNINGS = "symbol,date,source,verified_at\n"


def rewrite(root, name, start, text):
    """Replace the first line that starts so, and return its number."""
    lines = (root / name).read_text(encoding="utf-8").split("\n")
    index = next(index for index, line in enumerate(lines) if line.startswith(start))
    lines[index] = text
    (root / name).write_text("\n".join(lines), encoding="utf-8")
    return index + 1


def test_the_shipped_desk_has_no_mistake_and_loads_without_numpy():
    code = (
        "import sys; from bot.adapters.files.policy import *; policy, problems = check_desk(TEMPLATE);"
        "print(problems, policy.profiles['cautious'].limits.loss_cut_pct, 'numpy' in sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=TEMPLATE.parents[1])
    assert run.stdout == "[] 7 False\n"


@pytest.mark.parametrize(
    ("start", "typed"),
    [
        *(("order_pct", f"order_pct = {value}") for value in ("15%", '"15%"', "“15 %”", "15.0", "15% # cap", "015")),
        *(("loss_cut_pct", f"loss_cut_pct = {value}") for value in ("-7", "−7", "–7%", '"−7%"')),
        ("order_pct", "Order-Pct: 15"),
        ("order_pct", "order pct\u00a0=\u00a015"),
        ("risk_at_stop_pct", "risk_at_stop_pct = 1,5"),
        ("market =", "Market = ‘Stocks’"),
        ("market =", "market = stocks"),
        ("trust_feed", "trust_feed = False"),
        ("[limits]", "[Limits]"),
    ],
)
def test_a_setting_as_people_type_it_means_the_same(root, start, typed):
    rewrite(root, CAUTIOUS, start, typed)
    assert load_profiles(root) == load_profiles(TEMPLATE)


@pytest.mark.parametrize(
    ("start", "typed", "message"),
    [
        ("order_pct", "ordr_pct = 15", "Did you mean `order_pct`?"),
        ("order_pct", "order_pct = lots", "'lots' is not a number"),
        ("order_pct", "order_pct = true", "'true' is not a number"),
        ("order_pct", "order_pct = nan", "finite"),
        ("order_pct", "order_pct = 150", "less than or equal to 100"),
        ("order_pct", "order_pct = -15", "greater than 0"),
        ("order_pct", "order_pct =", "cannot be read"),
        ("order_pct", 'order_pct = "15', "cannot be read"),
        ("spread_bps", "spread_bps = 0.35%", "is a percentage"),
        ("packet_age_min", "packet_age_min = 1,200", "decimals or thousands"),
        ("mode", 'mode = "reveiw"', "Did you mean `review`?"),
        ("mode", "market = 'crypto'", "an earlier line has set"),
        ("[limits]", "[limts]", "Did you mean `limits`?"),
        ("[limits]", "[limits", "cannot be read"),
        ("earnings_trust_days", "enabled = false\nearnings_trust_days = 45", "Move it above the first"),
    ],
)
def test_a_mistaken_setting_is_reported_once_with_its_line(root, start, typed, message):
    line = rewrite(root, CAUTIOUS, start, typed)
    policy, (problem,) = check_desk(root)
    assert (policy, problem.file, problem.line) == (None, CAUTIOUS, line)
    assert message in str(problem)


def test_every_mistake_in_every_file_is_listed(root):
    (root / "policy/earnings.csv").write_text(EARNINGS + "AAPL,03/04/2027,http://a.com,\n")
    (root / "memory/control.md").write_text("STATUS: ACTIV\nACK: cautous CASH_MISMATCH-1\n")
    expected = [
        ("policy/agents.toml", rewrite(root, "policy/agents.toml", "provider", "provder = 'auto'")),
        (CAUTIOUS, rewrite(root, CAUTIOUS, "order_pct", "order_pct = = 1")),
        (CAUTIOUS, rewrite(root, CAUTIOUS, "sector_pct", "sector_pct = 0")),
        ("policy/instruments.csv", rewrite(root, "policy/instruments.csv", "KO", "KO,Coke,Consumer Stapels,stock")),
        *[("policy/earnings.csv", 2)] * 3,
        ("memory/control.md", 1),
        ("memory/control.md", 2),
    ]
    _, problems = check_desk(root)
    assert [(problem.file, problem.line) for problem in problems] == expected
    assert all(problem.remedy for problem in problems)
    assert [problems[3].remedy, problems[-1].remedy] == ["Did you mean `Consumer Staples`?", "Did you mean `cautious`?"]


def test_a_forgotten_limit_has_no_default(root):
    rewrite(root, CAUTIOUS, "sector_pct", "")
    with pytest.raises(BadInput, match=r"`limits.sector_pct` is missing"):
        load_policy(root)


def test_agent_settings_come_from_the_profile_then_the_shared_file_then_the_defaults(root):
    (root / "policy/agents.toml").write_text(
        "version = 1\nprovider = Heuristic\nposition_pct = 3\nmin_confidence = 70%\nanalysts = [Market, news]\n"
    )
    profiles = load_profiles(root)
    aggro, agents = profiles["aggro"], profiles["cautious"].agents
    assert (aggro.agents.position_pct, agents.position_pct, agents.min_confidence) == (10, 3, 0.7)
    assert (agents.provider, agents.analysts, agents.rounds) == ("heuristic", ["market", "news"], 3)
    origins = [aggro.agent_origins[name] for name in ("position_pct", "min_confidence", "rounds")]
    assert origins == ["policy/profiles/aggro.toml", "policy/agents.toml", "default"]


def test_a_model_with_nested_tables_needs_no_code_of_its_own(tmp_path):
    class Budget(Contract):
        share_pct: Percent

    class Settings(Contract):
        budgets: dict[str, Budget] | None = None

    (path := tmp_path / "a.toml").write_text("[budgets.bull]\nShare_Pct = 5%\n")
    assert fit(read_toml(path, "a"), Settings).budgets["bull"].share_pct == Decimal(5)
    path.write_text("[budgets.bull]\n\nshar_pct = 5\n")
    with pytest.raises(BadInput, match=r"^a:3: .* Did you mean `share_pct`\?$"):
        fit(read_toml(path, "a"), Settings)


def test_a_prompt_is_never_rewritten(tmp_path):
    (path := tmp_path / "a.toml").write_text('prompt = """\nNote: see C:\\prices\n"""\n')
    with pytest.raises(BadInput, match="a:2"):
        fit(read_toml(path, "a"), Contract)


@pytest.mark.parametrize("name", ["shared.toml", "reference.toml", "my profile.toml", "a-b.toml", "new.toml.txt"])
def test_an_unsafe_profile_name_is_refused(root, name):
    (root / CAUTIOUS).rename(root / "policy/profiles" / name)
    with pytest.raises(BadInput, match=re.escape(name) + ".*Rename"):
        load_profiles(root)


@pytest.mark.parametrize(
    "members",
    [
        "Symbol,Security,GICS Sector,Date added\nV,Visa,Financials,2009-12-21\nBRK.B,Berkshire,Financials,\n"
        "T,AT&T,Communication Services,\n",
        'Index Fund\nHoldings as of,"Jan 04, 2027"\n\xa0\nTicker,Name,Sector,Asset Class\nV,Visa,Financials,Equity\n'
        "BRK B,Berkshire,Financials,Equity\nUSD,Cash,Cash and/or Derivatives,Cash\nT,AT&T,Communication,Equity\n",
        "Ticker,Name,ICB Industry[14]\nV,Visa,Financials\nBRKB,Berkshire,Financials\nT,AT&T,Telecommunications\n\xa0\n"
        f'"{"Holdings may change, and are no advice. " * 3}\n\nAll rights reserved."\n',
    ],
)
def test_a_list_of_index_members_serves_as_the_instruments_and_the_leagues_stocks(root, members):
    for name in ("instruments", "league"):
        (root / f"policy/{name}.csv").write_text(members, encoding="utf-8")
    instruments = load_universe(root).instruments
    assert instruments == load_stocks(root) and sorted(instruments) == ["BRK.B", "T", "V"]
    assert instruments["T"] == Instrument("T", "AT&T", "Communication Services", "stock")
    added = Instrument("KO", "Coca-Cola", "Consumer Staples", "stock")
    (root / "policy/instruments.csv").write_text(with_instrument(root, added), encoding="utf-8")
    assert load_universe(root).instruments["KO"] == added


def test_scores_from_a_spreadsheet_mean_the_same(tmp_path):
    (file := tmp_path / "scores.csv").write_text("Ticker;Score\nko;0,55\nV;n/a\nBRK-B;-1,25\nTotal;-0,7\n")
    assert read_scores(file, {"KO", "V", "BRK.B"}) == ({"BRK.B": -1.25, "KO": 0.55}, [])


def test_instruments_from_a_spreadsheet_mean_the_same(root):
    path = root / "policy/instruments.csv"
    text = path.read_text().replace(",", " ; ").replace("Health Care", "HEALTHCARE").replace("BRK.B", "brk-b")
    path.write_bytes(("\ufeffMy list\n\n" + text.replace("symbol", "Ticker") + ";;;\n").replace("\n", "\r\n").encode())
    assert load_universe(root).instruments == load_universe(TEMPLATE).instruments


def test_a_fund_may_have_its_own_group_in_one_spelling(root):
    (root / "policy/instruments.csv").write_text("symbol,name,sector,kind\nTLT,,Bonds,ETF\nBND,,bonds,fund\n")
    assert {(item.sector, item.kind) for item in load_universe(root).instruments.values()} == {("Bonds", "fund")}


def test_a_phones_curly_quotes_hold_a_cell_together(root):
    (root / "policy/instruments.csv").write_bytes("symbol,name,sector,kind\nV, “Visa, Inc.”,Finance,stock".encode())
    assert load_universe(root).instruments["V"].name == "Visa, Inc."


def test_an_instrument_cannot_have_two_sectors(root):
    (root / "policy/instruments.csv").write_text("symbol,name,sector,kind\nV,,Financials,stock\nv,,Energy,stock\n")
    with pytest.raises(BadInput, match="csv:3: V is also on line 2"):
        load_universe(root)


def test_the_latest_verification_of_an_earnings_date_counts(root):
    rows = "aapl,03/04/2027,HTTPS://a.com/q,15/02/2027 9:30 PM -05:00\nAAPL,3 April 2027,https://b.com,2027-02-01\n"
    (root / "policy/earnings.csv").write_text(EARNINGS + rows)
    (record,) = load_universe(root).earnings["AAPL"]
    assert (record.day, record.source) == (date(2027, 4, 3), "https://a.com/q")
    assert record.verified_at == datetime(2027, 2, 16, 2, 30, tzinfo=UTC)


def test_broken_earnings_do_not_stop_the_profiles(root):
    (root / "policy/earnings.csv").unlink()
    assert load_profiles(root) == load_profiles(TEMPLATE)
    with pytest.raises(BadInput, match=r"policy/earnings.csv: the file is missing"):
        load_universe(root)
