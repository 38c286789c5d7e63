"""Who an entrant is, what it is shown, and what stays of its rounds, through the live league's commands."""

import json
from datetime import date

import pytest

from bot.adapters.files.league import read_scores
from bot.core.errors import BadInput
from bot.research.strategies.strategy import load_strategy
from tests.league.test_runs import MODEL, STRATEGY
from tests.support import cli
from tests.support.feeds import Finnhub
from tests.support.git import git
from tests.support.league import ROUNDS, League

MINE, FILE = 'version = 1\n[entrants.mine]\nstrategy = "mine"\n', "policy/strategies/mine.py"
CODE = "def scores(market):\n    return dict(zip(market.symbols, market.close[-1] / market.close[-6]))\n"


def next_round(league):
    league.live.at("Tue 09:00")
    return league.forecasts(league.run("Sat 02:53").json["committed"])["mine"]


def test_comments_and_layout_make_no_new_entrant_but_code_does(folder_desk):
    league, marks = League(folder_desk, MINE), []
    commented = '"""Winners."""\n# A week.\n' + CODE.replace(":\n", ':\n    """Best first."""\n\n')
    for code in (CODE, commented, commented.replace("-6", "-7"), CODE.replace(" / ", "/")):
        folder_desk.edit({FILE: code})
        marks.append(next_round(league)["fingerprint"])
    assert marks[0] == marks[1] == marks[3] == load_strategy("mine", CODE.encode()).sha256[:16] != marks[2]


@pytest.mark.parametrize(
    ("name", "mark"),
    [("trend", "bfc66490f3707194"), ("momentum", "47b7e17b94d551ba"), ("reversal", "179c17730d5613db")],
)
def test_a_shipped_entrant_is_the_one_that_was_released(name, mark):
    """Rounds of the first version know a strategy only by its text, so any edit would end its record on upgrade."""
    assert load_strategy(name).sha256[:16] == mark


def test_a_portfolio_is_told_when_it_rebalanced_and_keeps_its_book_through_a_failure(folder_desk):
    league = League(folder_desk, MINE)
    code = """def weights(market, book):
    assert market.day.day != 16
    if book.rebalanced and book.rebalanced.month == market.day.month:
        return None
    return {"KO": market.day.day / 100}
"""
    folder_desk.edit({FILE: code})
    forecasts = [next_round(league) for _ in range(5)]
    assert [(each["scores"][1], each.get("rebalanced")) for each in forecasts] == [
        *[(0.09, "2026-03-09"), (None, None), (0.09, "2026-03-09"), (0.09, "2026-03-09"), (0.06, "2026-04-06")]
    ]


def test_a_profile_that_follows_a_portfolio_wants_only_what_has_a_weight(folder_desk):
    live, league = folder_desk, League(folder_desk, MINE)
    code = 'def weights(market, book):\n    return {"KO": 0.5, "AAPL": 0} if market.day.day == 9 else {}\n'
    live.edit({FILE: code, "policy/agents.toml": 'version = 1\nstrategy = "league:mine"\n'})
    live.control("STATUS: ACTIVE")
    next_round(league)
    live.run("Mon 08:00").ok()
    assert live.events("Briefed")[-1]["symbols"] == ["KO"]
    live.edit({FILE: code.replace('"KO": 0.5, "AAPL": 0', '"AAPL": 0.5')})
    next_round(league)
    live.run("Mon 08:00").ok()
    assert not [each for each in live.events("Briefed")[1:] if each["symbols"]]


def test_propose_says_that_a_follower_has_already_decided_on_this_round(folder_desk):
    live, league = folder_desk, League(folder_desk, MINE)
    limits = live.read(path := "policy/profiles/cautious.toml").partition("[agents]")[0]
    follower = f'{limits}[agents]\nprovider = "none"\nstrategy = "league:mine"\n'
    live.edit({FILE: 'def weights(market, book):\n    return {"KO": 0.05}\n', path: follower})
    live.control("STATUS: ACTIVE")
    next_round(league)
    live.run("Mon 08:00").ok()
    assert (
        "decided for this period on 2026-03-09"
        in live.at("Tue 08:00").bullpen("propose", "--profile", "cautious").ok().out
    )


@pytest.mark.parametrize(("weeks", "when"), [(1, "Sat 09:00"), (2, "Tue 18:00"), (2, "Sat 09:00")])
def test_a_reverted_round_comes_back_as_it_was(live, weeks, when):
    league = League(live, STRATEGY)
    for _ in range(weeks):
        live.at("Fri 09:00")
        day = league.run("Sat 02:53").json["committed"]
    made = live.read(f"{ROUNDS}/{day}.json")
    git(live.main(), "revert", "--no-edit", "HEAD", "HEAD~1")
    git(live.owner, "push", "-q")
    live.at("Mon 08:00")
    assert league.due(when, "--force", "true")
    clone = live.hub.checkout()
    assert git(clone, "rev-parse", "--is-shallow-repository").strip() == "true"
    assert league.run(clone=clone).json["warnings"] == [
        f"The round of {day} had been removed, and is restored from git's history."
    ]
    assert live.read(f"{ROUNDS}/{day}.json") == made
    live.bullpen("league", keys=False).ok()


def test_a_draft_from_before_an_upgrade_becomes_a_round_under_its_own_rules(folder_desk):
    live, path = folder_desk, "memory/shared/league/draft.json"
    league = League(live, STRATEGY)
    live.at("Sat 02:53")
    league.trade_until_now()
    live.bullpen("league", "run", "--step", "gather").ok()
    live.edit({path: json.dumps(json.loads(live.read(path)) | {"v": 1})})
    league.run()
    live.at("Tue 09:00")
    league.run("Sat 02:53")
    assert live.bullpen("league", "--json").ok().json["rules_changed"] == "2026-03-16"


def test_models_see_earnings_dates_and_only_the_companys_own_stories(folder_desk, models, proxy):
    live, finnhub = folder_desk, Finnhub(proxy)
    league, finnhub.dates["T00"] = League(live, MODEL), [date(2026, 3, 11)]
    live.edit(live.earnings_file({"KO": date(2026, 3, 19)}))
    live.env = models.env | finnhub.env
    live.at("Sat 02:53")
    for headline in ("KO raises its dividend", "Pepsi cuts prices", "Oil falls again", "Ten funds were sold"):
        live.market.add_news("KO", headline)
    live.market.add_news("AAPL", "Samsung shows a new phone")
    league.run()
    prompt = models.calls[0].prompt
    header, *rows = (line.split("|") for line in prompt.splitlines() if "|" in line)
    days = {row[0]: row[header.index("days_to_earnings")] for row in rows}
    assert (days["KO"], days["T00"], days["T01"]) == ("10", "2", "")
    assert [line for line in prompt.splitlines() if ': "' in line] == ['KO: "KO raises its dividend"']


SCORES = {"AAPL": 0.41, "KO": -0.5, "MSFT": 2e-05}


def submit(tmp_path, text):
    desk = cli.new_desk(tmp_path / "desk")
    (file := tmp_path / "ranking.csv").write_text(text)
    ran = cli.bullpen("league", "submit", file, "--entrant", "alice", "--desk", desk, "--json")
    return ran.err if ran.code else json.loads((desk / ran.json["file"]).read_text())["scores"]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (",0", "{symbol},{score}"),
        (",momentum", "{symbol},{score}"),
        ('"","Score"', '"{symbol}",{score}'),
        (",index,predicted_probability", "{at},{symbol},{score}"),
        (",Ticker,Score", "{at},{symbol},{score}"),
        ("Unnamed: 0;Rank;Z-Score", "{symbol};{at};{score}"),
        (",Value,Value Score,Composite Score,Score Rank", "{symbol},{at},{at},{score},{at}"),
    ],
)
def test_a_ranking_enters_as_pandas_saves_it(tmp_path, header, row):
    rows = [row.format(at=at, symbol=symbol, score=score) for at, (symbol, score) in enumerate(SCORES.items())]
    assert submit(tmp_path, "\n".join([header, *rows, ""])) == SCORES


def test_ranks_alone_put_the_first_on_top(tmp_path):
    assert submit(tmp_path, ",Rank\nKO,1.0\nAAPL,2.0\nMSFT,3.0\n") == {"KO": -1, "AAPL": -2, "MSFT": -3}


def test_two_columns_that_could_be_the_score_are_refused(tmp_path):
    said = submit(tmp_path, ",Value Score,Quality Score\nKO,1,3\nAAPL,2,2\nMSFT,3,1\n")
    assert "Value Score" in said and "Quality Score" in said and "could be the score" in said


@pytest.mark.parametrize("function", ["scores(market)", "weights(market, book)"])
def test_symbols_rebalance_and_params_mean_what_they_do_elsewhere(folder_desk, function):
    league = League(folder_desk, MINE)
    declared = 'SYMBOLS = ["KO", "AAPL"]\nREBALANCE = "monthly"\nPARAMS = {"per": 100}\n'
    body = (
        '    assert market.close.shape[1] == 2\n    return {market.symbols[0]: market.day.day / market.params["per"]}\n'
    )
    folder_desk.edit({FILE: f"{declared}def {function}:\n{body}"})
    scores = [next_round(league)["scores"] for _ in range(5)]
    assert scores == [[None, ko, *[None] * 6] for ko in (0.09, 0.09, 0.09, 0.09, 0.06)]


def test_an_entrants_symbols_must_be_among_the_leagues_stocks(folder_desk):
    league = League(folder_desk, MINE)
    folder_desk.edit({FILE: f'SYMBOLS = ["KO", "AGG"]\n{CODE}'})
    assert "SYMBOLS has AGG" in folder_desk.bullpen("check").err and "SYMBOLS has AGG" in next_round(league)["error"]


@pytest.mark.parametrize("table", ["symbol,position\nAAA,1\nBBB,2\n", "symbol,rank\nAAA,1.0\nBBB,0.5\n"])
def test_a_ranking_that_might_be_read_upside_down_is_refused(tmp_path, table):
    (file := tmp_path / "ranking.csv").write_text(table)
    with pytest.raises(BadInput, match="score"):
        read_scores(file, ["AAA", "BBB"])


@pytest.mark.parametrize("function", ["scores(market)", "weights(market, book)"])
def test_a_state_lasts_through_rounds_that_carry_an_answer(folder_desk, function):
    league = League(folder_desk, MINE)
    count = "    market.state['n'] = market.state.get('n', 0) + 1\n    return {market.symbols[0]: 1}\n"
    folder_desk.edit({FILE: f"REBALANCE = 'monthly'\ndef {function}:\n{count}"})
    rounds = [league.run(f"2026-{day} 02:53").json["committed"] for day in ("03-21", "03-28", "04-04")]
    assert [json.loads(league.forecasts(day)["mine"]["state"])["n"] for day in rounds] == [1, 1, 2]
