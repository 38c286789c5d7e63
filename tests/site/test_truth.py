"""What an owner reads on a bad day and on real prices, in Chromium, on a phone and on a desktop."""

import csv
import json
import re
import shutil
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from bot.core.text import dollars, percent, priced
from bot.reports.refusals import BROKEN_RULES
from tests.support import cli
from tests.support.markets import rising, write_folder
from tests.support.site_desks import THESIS


def backtest(build, folder, data, *options):
    summary = cli.bullpen("backtest", "--data", data, "--profile", "cautious", "--out", folder, *options).ok()
    built = build(folder)
    built.printed = summary.out
    built.score = cli.bullpen("score", "--desk", folder, "--json").ok().json["profiles"]["cautious"]
    return built


@pytest.fixture(scope="module")
def bear(market, build, tmp_path_factory):
    return backtest(build, tmp_path_factory.mktemp("bear"), market, "--from", "2021-11-01", "--to", "2023-03-31")


@pytest.fixture(scope="module")
def raw(market, build, tmp_path_factory):
    """Prices as they traded, with NVDA's split of 10 June 2024 and KO's dividend of the 14th."""
    options = ("--symbols", "KO,NVDA", "--from", "2024-05-24", "--to", "2024-08-30")
    return backtest(build, tmp_path_factory.mktemp("raw"), market / "raw", *options)


@pytest.fixture(scope="module")
def narrow(build, tmp_path_factory):
    """A backtest whose one holding gaps down just far enough to cost it 11.1496%."""
    folder, bars = tmp_path_factory.mktemp("narrow"), rising()
    options = ("--set", "agents.position_pct=14", "--from", "2025-03-03", "--to")
    first = backtest(build, folder / "first", write_folder(folder / "a", {"AAA": bars}), *options, "2025-03-03")
    (bought,) = rows_of(first, "fills")
    bars["2025-03-04"] = [float(bought["price"]) - 11_147 / float(bought["qty"])] * 4
    data = write_folder(folder / "b", {"AAA": bars}, splits=["AAA,2025-03-04,1", "AAA,2025-03-05,1"])
    return backtest(build, folder / "out", data, *options, "2025-03-04")


def changed(built, build, folder, path, old, new):
    file = shutil.copytree(built.desk, folder) / path
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))
    return build(folder)


def rows_of(built, name, profile="cautious"):
    return list(csv.DictReader(built.text(f"{profile}/{name}.csv").lstrip("\ufeff").splitlines()))


def journal(built):
    return "".join(path.read_text() for path in built.desk.glob("memory/cautious/journal/*.md"))


def test_refused_keys_are_an_incident_with_its_cause_then_and_afterwards(reader, faults):
    overview = reader.open(faults["keys refused"], "index.html")
    assert "1 open incident" in overview and "A run failed" in overview and "No incident" not in overview
    runs = reader.follow("What to do")
    assert "Alpaca refused the keys" in runs and "Mend the cause" in runs and "gh workflow run" in runs
    assert "Runs are failing" in reader.follow("Holdings")

    runs = reader.open(faults["keys mended"], "runs.html")
    assert "A run failed Over" in runs and "Tue 3 Mar failed failed failed" in runs
    for told in (runs, journal(faults["keys mended"])):
        assert "of 2026-03-03: the runs failed. Alpaca" in told and "no run came in time" not in told


def test_each_open_incident_says_what_to_do_with_the_line_to_copy(reader, faults):
    runs = reader.open(faults["at odds"], "runs.html")
    ids = {each["code"]: each["id"] for each in cli.events(faults["at odds"].desk, kind="AlertRaised")}
    lines = {f"ACK: cautious {ids[code]}" for code in ("CASH_MISMATCH", "FOREIGN_ORDER")}
    assert set(reader.texts(".copy code")) == {*lines, "STATUS: RISK_OFF", "gh workflow run wake.yml -f force=true"}
    assert "Open incidents 4" in runs and runs.count("What to do.") == 4
    reader.page.get_by_role("button", name="Copy").first.click()
    assert reader.page.evaluate("String(getSelection())") == reader.text(".copy code")
    assert "4 open incidents" in reader.follow("Overview")


def test_incidents_that_are_over_or_accepted_are_listed_so_and_the_counts_agree(reader, faults):
    runs = reader.open(faults["settled"], "runs.html")
    assert Counter(reader.texts(".incident .pill")) == {"Accepted": 2, "Over": 3}
    assert "Open incidents 0 Past incidents 5" in runs and "Routines were missed Over" in runs
    overview = reader.follow("Overview")
    assert "No incident" in overview and "Gain −$288 Deposits $0 Corrections changed the equity by +$500" in overview


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("policy/earnings.csv", "2026-04-14", "2026-04-41"),
        ("policy/profiles/aggro.toml", "order_pct", "ordr_pct"),
        ("policy/profiles/cautious.toml", "order_pct", "ordr_pct"),
    ],
)
def test_a_typo_in_the_policy_gives_pages_that_name_the_file(reader, faults, build, tmp_path, path, old, new):
    overview = reader.open(changed(faults["dipped"], build, tmp_path / "desk", path, old, new), "index.html")
    assert re.search(rf"{path}, line \d+, has a mistake", overview) and "No incident" not in overview
    holdings = reader.follow("Holdings")
    assert path in holdings and "Largest sector: Information Technology" in holdings


def test_after_a_gap_down_prices_are_dated_the_gauge_is_red_and_the_one_equity_is_the_brokers(reader, eventful):
    broker = json.loads((eventful["gap"].desk / "broker.json").read_text())
    equity, cash = Decimal(broker.pop("equity")), Decimal(broker.pop("cash"))
    overview = reader.open(eventful["gap"], "index.html")
    gain = equity - 105_000 + 300 * (200 - 189)  # The owner's KO fell too.
    assert f"On 3 Mar 2026, 09:47 EST Equity ${equity:,.0f} Gain −${-gain:,.0f} Deposits $5,000" in overview
    holdings = reader.follow("Holdings")
    assert f"On 3 Mar 2026, 09:47 EST Equity ${equity:,.0f} Cash ${cash:,.0f} Holdings 4" in holdings
    assert [each["qty"] for each in rows_of(eventful["gap"], "fills") if each["symbol"] == "AAPL"] == ["10", "14"]
    assert holdings.count("3 Mar 2026, 09:47 EST $189.00") == 4
    assert {card.split()[0]: re.search(r"(\d+) at \$", card)[1] for card in reader.texts(".holding")} == broker
    assert re.fullmatch(r"Loss in the day 4\.\d+% of 4%", reader.text(".gauges li:has(.over)"))
    status = cli.bullpen("status", "--desk", eventful["gap"].desk, "--profile", "cautious").ok().out
    assert f"Equity {dollars(equity)} on 2026-03-03 at 09:47 EST" in status


def test_the_owners_shares_are_shown_and_counted_but_not_managed(reader, eventful):
    assert "Largest holding: KO" in reader.open(eventful["gap"], "holdings.html")
    card = reader.text(".holding")
    assert "Not managed" in card and "MANAGE: cautious KO" in card
    assert not any(words in card for words in ("sold at", "No stop", "Loss cut"))


def test_the_stop_stays_where_the_buy_put_it_and_everything_names_the_rule_that_sells(reader, faults):
    for built, price in ((faults["bought"], "09:35 EST $200.00"), (faults["dipped"], "Close, 2 Mar 2026 $188.00")):
        holdings = reader.open(built, "holdings.html")
        assert price in holdings and "Stop trails by 10% $180.00" in holdings
        status = cli.bullpen("status", "--desk", built.desk, "--profile", "cautious").ok().out
        for told in (holdings, reader.follow("Why AAPL?"), journal(built), status):
            assert "$186.00 by the loss cut" in told


def test_status_agrees_with_holdings_through_splits_and_new_tickers_and_reads_no_older_month(
    bear, raw, eventful, tmp_path
):
    def status(desk):
        return (
            cli.bullpen("status", "--desk", desk, "--profile", "cautious", "--json").ok().json["profiles"]["cautious"]
        )

    for built in (bear, raw, *eventful.values()):
        found, page = status(built.desk), built.text("cautious/holdings.html")
        assert f"${Decimal(found['equity']):,.0f}" in page
        assert all(priced(Decimal(sale["price"])) in page for sale in found["sold_at"].values() if sale)
    first = min(shutil.copytree(raw.desk, tmp_path / "desk").glob("memory/cautious/ledger/*.jsonl"))
    first.write_text("A month that ended before any holding was bought.")
    assert status(tmp_path / "desk") == status(raw.desk) and status(raw.desk)["sold_at"]


def test_the_overview_lists_the_trades_that_were_last_bought_or_sold(reader, bear):
    reader.open(bear, "index.html")
    dates = [re.search(r"\d+ \w+ \d{4}", each)[0] for each in reader.texts(".trade-list a")]
    days = [datetime.strptime(each, "%d %b %Y").replace(tzinfo=UTC) for each in dates]
    assert days == sorted(days, reverse=True) and len(days) == 5
    assert f"{days[0]:%Y-%m-%d}" >= max(each["closed"] for each in rows_of(bear, "trades"))


def test_a_profile_that_is_switched_off_goes_out_of_date_while_it_holds_shares(reader, faults, build, tmp_path):
    off = ("policy/profiles/cautious.toml", "version = 1", "version = 1\nenabled = false")
    built = changed(faults["dipped"], build, tmp_path / "desk", *off)
    reader.page.clock.set_fixed_time(datetime(2026, 3, 5, tzinfo=UTC))
    overview = reader.open(built, "index.html")
    assert "SWITCHED OFF" in overview and "This page is out of date" in overview and "No incident" not in overview


def test_a_backtest_has_its_folders_sectors_and_score_links_to_their_trades(reader, bear, market):
    sectors = {row["symbol"]: row["sector"] for row in csv.DictReader((market / "sectors.csv").read_text().split("\n"))}
    totals = Counter()
    for trade in rows_of(bear, "trades"):
        totals[sectors[trade["symbol"]]] += Decimal(trade["profit"])
    assert {each["name"]: Decimal(each["profit"]) for each in bear.score["performance"]["by_sector"]} == totals
    for name in ("holdings", "trades", "score"):
        assert "Unclassified" not in reader.open(bear, f"{name}.html")
    assert f"Profit {dollars(totals['Energy'], signed=True)}" in reader.follow("Energy")


def test_the_funnel_starts_with_the_days_that_a_breaker_held_back(reader, bear):
    reader.open(bear, "funnel.html")
    days = re.search(r"no room: .*DRAWDOWN_BREAKER (\d+)", bear.printed)[1]
    first = f"Days with no new idea .* Drawdown breaker Equity was too far below its high {days} days"
    assert re.match(first, reader.text("main .card"))


def test_the_funnel_counts_each_idea_once_words_a_rule_forwards_and_links_to_what_it_counts(reader, bear):
    found = bear.score["accountability"]
    assert sum(each["ideas"] for each in found["confidence"]) == found["stages"]["candidate"]
    assert f"Max price {BROKEN_RULES['MAX_PRICE']}" in reader.open(bear, "funnel.html")
    refused = next(each["ideas"] for each in found["stopped"] if each["name"] == "MAX_PRICE")
    band, bear_calls = found["confidence"][0], next(each["calls"] for each in found["roles"] if each["role"] == "bear")
    counts = {"Bear": bear_calls, band["name"]: band["ideas"], "Planned": found["stages"]["planned"]}
    for name, count in (counts | {"Max price": refused}).items():
        reader.open(bear, "funnel.html")
        assert f"Showing {min(count, 50)} of {count:,}" in reader.follow(name, exact=True)
    reader.follow(reader.text("tbody a"), exact=True)
    assert "MAX_PRICE: ask" in reader.text("details[open]")


def test_a_backtest_with_no_pickers_has_outcomes_and_says_why_it_has_no_verdict(reader, bear):
    filled = bear.score["accountability"]["filled"]
    assert filled["known"] > 20 and percent(filled["mean_excess_pct"]) in reader.open(bear, "funnel.html")
    assert "too early" not in reader.text().lower() + bear.score["sentence"]
    assert "ran no random pickers" in bear.score["sentence"] and bear.score["sentence"] in reader.follow("Score")


def test_a_trade_counts_its_dividends_shows_its_split_and_the_downloads_give_the_cash(reader, raw):
    trades, cash = rows_of(raw, "trades"), rows_of(raw, "cash")
    paid = next(each for each in trades if each["symbol"] == "KO" and Decimal(each["dividends"]))
    held = [row for row in cash if row["symbol"] == "KO" and paid["opened"] <= row["time"][:10] <= paid["closed"]]
    result = dollars(sum(Decimal(row["cash"]) for row in held), signed=True)
    assert result in reader.open(raw, "trades.html") and result in journal(raw)
    told = reader.open(raw, f"trade-KO-{paid['opened']}.html")
    assert f"Result {result}" in told and "Dividend from KO" in told

    split = next(each for each in trades if each["symbol"] == "NVDA" and each["opened"] < "2024-06-10" < each["closed"])
    told = reader.open(raw, f"trade-NVDA-{split['opened']}.html")
    assert re.search(r"Bought 4 NVDA at .* stop on 4 was placed .* had a split: .* 36 NVDA.* Sold 40 NVDA at", told)
    assert all(50 < float(each[1:]) < 200 for each in reader.page.locator(".plot > text[dx]").all_text_contents())

    book = cli.bullpen("ledger", "show", "--profile", "cautious", "--desk", raw.desk, "--json").ok().json
    assert sum(Decimal(row["cash"]) for row in cash) == Decimal(cash[-1]["balance"]) == Decimal(book["cash"])
    assert sum(Decimal(row["shares"]) for row in cash) == sum(Decimal(each["qty"]) for each in book["positions"])


def test_a_filter_by_symbol_gives_its_trades_and_their_total_and_outlasts_going_back(reader, bear):
    visa = [Decimal(each["profit"]) for each in rows_of(bear, "trades") if each["symbol"] == "V"]
    reader.open(bear, "trades.html")
    reader.page.get_by_label("Filter the trades").fill("V")
    assert "What happened" in reader.follow("V", exact=True)
    reader.page.go_back()
    assert reader.texts("tbody th") == ["V"] * len(visa)
    assert re.match(
        rf"Closed {len(visa)} Won \d+ Profit {re.escape(dollars(sum(visa), signed=True))}", reader.text("dl")
    )
    assert reader.page.get_by_label("Filter the trades").input_value() == "V"


def test_a_year_counts_only_the_trades_that_closed_in_it(reader, bear):
    trades = rows_of(bear, "trades")
    assert any(each["opened"] < "2022" < each["closed"] for each in trades)
    profits = [Decimal(each["profit"]) for each in trades if each["closed"].startswith("2021")]
    reader.open(bear, "trades.html")
    reader.page.get_by_label("Filter the trades").fill("2021")
    assert f"Closed {len(profits)} " in reader.text("dl") and dollars(sum(profits), signed=True) in reader.text("dl")


def test_a_search_for_an_unknown_symbol_opens_no_other(reader, bear):
    assert "SHW" in reader.open(bear, "symbols.html")  # Its sector is Materials.
    reader.page.get_by_label("Find a symbol").fill("MA")
    reader.page.keyboard.press("Enter")
    reader.page.get_by_text("Nothing matches.").wait_for()
    assert "find.html" in reader.page.url


def test_a_figure_is_rounded_once_and_a_refusal_visibly_fails(reader, narrow, eventful):
    assert -11.15 < narrow.score["performance"]["max_drawdown_pct"] < -11.145
    assert "Max drawdown −11.1%" in reader.open(narrow, "index.html")
    assert re.search(r"(?s)Return +-11\.1%.*Max drawdown +-11\.1%", narrow.printed)
    reader.open(eventful["short of cash"], "decisions.html")
    reader.page.locator("summary", has_text="Refused").first.click()
    assert "CASH_FLOOR: 4.999% left; needs at least 5%" in reader.text("details[open]")


def test_a_search_finds_a_symbols_page_with_all_its_decisions_and_trades(reader, bear):
    ideas = [idea for idea, _ in bear.score["ideas"] if idea["symbol"] == "XOM"]
    trades = [each for each in rows_of(bear, "trades") if each["symbol"] == "XOM"]
    reader.open(bear, "index.html")
    reader.page.get_by_label("Find a symbol").fill("xom")
    reader.page.keyboard.press("Enter")
    reader.page.wait_for_url("**/symbol-XOM.html")
    assert reader.page.locator(".decision").count() == len(ideas) > 5
    assert trades and all(reader.page.locator(f".trade-list [href*='{each['opened']}']").count() for each in trades)
    reader.page.go_back()
    assert reader.page.url.endswith("index.html")


def test_a_trades_page_runs_from_a_models_thesis_through_a_new_ticker_to_the_sale(reader, eventful):
    reader.open(eventful["actions"], "trades.html")
    told = reader.follow("APPL")
    assert "Sold at its target on 4 Mar 2026. It began as AAPL. Result +$960.00" in told
    steps = ("Bought 24 AAPL at $200.00", THESIS, "A stop on 24 was placed at $180.00", "had risen to $181.80")
    steps += ("AAPL had a new ticker", "Sold 24 APPL at $240.00, at its target", "EVIDENCE", "DEBATE", "JUDGE")
    assert re.search(".*".join(map(re.escape, steps)), told)


def test_a_merger_ends_a_trade_and_a_spin_off_begins_one(reader, eventful):
    reader.open(eventful["actions"], "trades.html")
    told = reader.follow("XOM")
    assert "Sold in a merger on 4 Mar 2026. Result +$240.00" in told and "received $5,040.00" in told
    reader.follow("Holdings")
    told = reader.follow("Why NEWCO?")
    assert "It came out of MSFT" in told and "MSFT had a spin-off: the account received 12 NEWCO" in told
    parent = reader.open(eventful["actions"], "trade-MSFT-2026-03-02.html")
    results = [Decimal(re.search(r"Result so far −\$([\d.]+)", each)[1]) for each in (told, parent)]
    assert sum(results) == 24 * 200 - 24 * 150 - 12 * 78


def test_a_tap_reads_a_chart_its_axis_has_a_year_and_tabs_are_large_enough(reader, bear, faults):
    for built, path in ((bear, "index.html"), (faults["settled"], "trade-AAPL-2026-03-02.html")):
        reader.open(built, path)
        last = reader.text("figure .day")
        reader.page.locator(".plot").first.tap(position={"x": 60, "y": 50})
        assert reader.text("figure .day") != last
        assert re.search(r"20\d\d$", reader.page.locator(".plot > text[text-anchor]").first.text_content())
    boxes = [tab.bounding_box() for tab in reader.page.locator(".tabs a").all()]
    assert min(min(box["width"], box["height"]) for box in boxes) >= 44
