"""The league on the dashboard, in a real Chromium."""

import json
import re
import shutil
from datetime import date
from xml.etree import ElementTree

import pytest

from bot.app.league.table import read_league
from bot.core.league import LEAGUE_FOLDER
from bot.core.text import minus, percent
from bot.simulation.synthetic import write_market
from tests.site.test_browser import DESKTOP, OVERFLOW, PHONE, SMALL_PHONE, look, serious_findings, visit
from tests.site.test_pages import words
from tests.support import cli
from tests.support.models import Models, error
from tests.support.site_desks import MARKUP, write_league

OPEN_ALL = "document.querySelectorAll('details').forEach((each) => (each.open = true))"
# Checking the accessibility of hundreds of rows that are all alike takes seconds.
DROP_REPEATS = "document.querySelectorAll('details :is(tr, .week):nth-child(n+3)').forEach((each) => each.remove())"


def badge(built):
    return ElementTree.parse(built.out / "badge.svg").getroot().get("aria-label")


@pytest.fixture(scope="module")
def crowded(build, tmp_path_factory):
    return build(write_league(cli.new_desk(tmp_path_factory.mktemp("crowded"), "PAUSED"), 20, 34, "contaminated"))


@pytest.fixture(scope="module")
def retired(build, tmp_path_factory):
    """A backtest of two models. The provider does not know one of them, and a third entrant names no model."""
    folder = tmp_path_factory.mktemp("retired")
    desk = cli.new_desk(folder / "desk")
    write_market(folder / "prices", date(2024, 1, 1), date(2024, 5, 31), 12, seed=3)
    with Models() as models:
        refusal = error(404, "model_not_found", "The model `old` does not exist")
        models.on("league", lambda call: refusal if call.model == "old" else call.good_answer())
        url = f'base_url = "{models.url}"'
        (desk / "policy/league.toml").write_text(
            f'version = 1\n[entrants.gone]\nmodel = "old"\n{url}\n[entrants.nameless]\ndebate = true\n{url}\n'
            f'[entrants.here]\nmodel = "new"\nprompt = "Buy dull things."\n{url}\n'
        )
        given = ("--data", folder / "prices", "--from", "2024-05-13", "--desk", desk, "--out", folder / "out")
        notes = cli.bullpen("league", "backtest", *given, "--json").ok().json["notes"]
    assert re.match("nameless is left out. policy/league.toml: .* set `model` in its table", notes[0])
    assert [call.model for call in models.calls].count("old") == 1
    return build(folder / "out")


def test_the_demo_ends_with_its_planted_effect_found_and_labelled(demo):
    table = cli.bullpen("league", "--desk", demo.desk, "--json").ok().json
    assert [row["name"] for row in table["entrants"] if row["standing"] == "ahead"] == ["reversal"]
    for path in ("index.html", "league.html"):
        shown = words(demo, path)
        assert table["headline"] in shown and table["caveat"] in shown and "planted" in shown
        for row in table["entrants"]:
            assert minus("{rank_ic:+.3f} {rank_ic_low:+.3f} to {rank_ic_high:+.3f}".format(**row)) in shown
    assert "league: reversal ahead of luck (planted)" in badge(demo)


@pytest.mark.parametrize(("width", "scheme"), [(DESKTOP, "light"), (PHONE, "dark")])
def test_twenty_entrants_with_hostile_names_fit_and_stay_text(page, crowded, width, scheme):
    for path in ("index.html", "league.html", "entrant-big_model.html"):
        visit(page, crowded, path)
        page.evaluate(OPEN_ALL)
        for each in (SMALL_PHONE, width):
            look(page, each, scheme)
            assert page.evaluate(OVERFLOW) == 0, (path, each)
        page.evaluate(DROP_REPEATS)
        assert not serious_findings(page), path
        assert MARKUP in page.inner_text("main") and "CONTAMINATED" in page.inner_text("main")
    assert "Beat the median" in page.inner_text("main") and "(contaminated)" in badge(crowded)


def test_an_entrant_shows_each_weeks_picks_and_what_they_did_as_the_terminal_does(reader, demo):
    def stored(folder):
        return [json.loads(path.read_text()) for path in sorted((demo.desk / LEAGUE_FOLDER / folder).iterdir())]

    def ranking(made):
        (scores,) = (each["scores"] for each in made["forecasts"] if each["name"] == "reversal")
        return sorted(made["symbols"], key=dict(zip(made["symbols"], scores, strict=True)).get, reverse=True)

    *_, scored, waiting = stored("rounds")
    excess = dict(zip(scored["symbols"], stored("results")[-1]["returns"], strict=True))
    best, worst = (
        [f"{symbol} {percent(100 * excess[symbol])}" for symbol in symbols]
        for symbols in (ranking(scored)[:5], ranking(scored)[:-6:-1])
    )
    visit(reader.page, demo, "league.html")
    assert f"reversal {', '.join(ranking(waiting)[:5])}" in reader.text(".waiting")
    reader.follow("reversal")
    latest, before = reader.texts(".week")[:2]
    assert "waiting for its result" in latest and f"Best picks {' '.join(ranking(waiting)[:5])} Worst" in latest
    assert re.search(f"Best picks .*{re.escape(' '.join(best))} Worst picks .*{re.escape(' '.join(worst))}", before)
    assert reader.page.locator(".week").count() == len(stored("rounds"))

    assert ", ".join(ranking(waiting)[:5]) in cli.bullpen("league", "--desk", demo.desk).ok().out
    printed = " ".join(cli.bullpen("league", "show", "reversal", "--desk", demo.desk).ok().out.split())
    assert all(each in printed for each in (*best, *worst))


def test_the_table_says_its_order_and_puts_late_left_and_failed_entrants_last(reader, crowded):
    visit(reader.page, crowded, "league.html")
    assert "ordered by verdict and then by evidence" in reader.text()
    late, left, mostly, cause, always, _ = reader.texts(".entrants tbody tr")[-6:]
    assert late.startswith("entrant_8 Joined on 2025-09-01 Too early")
    assert left.startswith("entrant_7 Entered from 2025-01-06 to 2025-04-28 Left")
    assert {mostly.split()[1], always.split()[1]} == {"Failed"} and "The provider is down" in cause
    assert all(f"Failed in {count} of 35 rounds" in reader.text(".entrants") for count in (27, 35))
    gone = reader.follow("entrant_7")
    assert "left after 17 weeks" in gone and "Last round 28 Apr 2025" in gone and "at this pace" not in gone

    printed = " ".join(cli.bullpen("league", "--desk", crowded.desk).ok().out.split())
    told = ("Failed in 27 of 35 rounds: The provider", "It joined on 2025-09-01", "left after 17 weeks", "ordered by")
    assert all(each in printed for each in told)


def test_a_models_page_names_its_model_and_prompt(reader, crowded):
    visit(reader.page, crowded, "league.html")
    reader.follow("big_model")
    assert reader.text("dl") == f"Model groq: model-3 Prompt {MARKUP}"


def test_any_of_twenty_lines_can_be_picked_out_and_pairs_wait_until_asked_for(reader, crowded):
    page, table = reader.page, read_league(crowded.desk)
    visit(page, crowded, "league.html")
    assert page.evaluate("document.body.scrollHeight") < 5000 and table.pairs[0].verdict not in reader.text()
    lines = [row for row in table.entrants if row.rounds]
    page.get_by_role("button", name=lines[-3].name, exact=True).click()
    opacities = page.eval_on_selector_all(".plot path", "all => all.map((each) => getComputedStyle(each).opacity)")
    assert opacities[::-1] == [*("1" if row is lines[-3] else "0.2" for row in lines), "1"]
    assert reader.text(".legend li:has([aria-pressed=true])") == f"{lines[-3].name} {lines[-3].evidence:.2f}"
    page.get_by_text("Is one better than another?").click()
    shown = page.inner_text("main")
    assert all(pair.verdict in shown for pair in table.pairs) and len(table.pairs) == 17 * 16 / 2


def test_a_model_that_the_provider_lacks_fails_alone_and_names_the_leagues_file(reader, retired):
    visit(reader.page, retired, "league.html")
    working, failed, cause = reader.texts(".entrants tbody tr")
    assert working.startswith("here Too early") and failed.startswith("gone Failed")
    assert re.match("Failed in 3 of 3 rounds: .*no such model.* policy/league.toml", cause) and "agents" not in cause
    reader.follow("here")
    assert reader.text("dl") == "Model custom: new Prompt Buy dull things."


def test_the_race_reads_out_a_week_and_the_winner_crosses_the_line(page, demo):
    visit(page, demo, "league.html")
    winner, line = (page.locator(f".plot path.{style}").bounding_box()["y"] for style in ("own", "needed"))
    assert winner < line < page.locator(".plot path.benchmark").bounding_box()["y"]
    page.locator(".plot").hover(position={"x": 1, "y": 50})
    assert page.locator(".legend b").all_text_contents() == ["1.00", "1.00", "1.00", "60"]


def test_a_league_backtest_of_one_entrant_has_a_site_of_its_own(page, build, demo, tmp_path):
    given = ("--data", demo.desk / "data", "--from", date(2025, 11, 1), "--entrant", "trend", "--out", tmp_path / "out")
    cli.bullpen("league", "backtest", *given).ok()
    built = build(tmp_path / "out")
    assert "too early to judge" in words(built, "index.html") and "has not run yet" not in words(built, "index.html")
    assert "league: too early to tell (planted) | 29 Dec 2025" in badge(built)
    cli.bullpen("check", "--desk", tmp_path / "out").ok()
    (tmp_path / "out/memory/control.md").unlink()  # As earlier releases left it.
    for site in (built, build(tmp_path / "out")):
        visit(page, site, "index.html")
        shown = page.inner_text("body")
        assert "too early to judge" in shown and not any(each in shown for each in ("PAUSED", "control.md", "mistake"))


def test_a_league_that_is_missing_new_or_damaged_says_so_and_stops_no_page(build, empty, tmp_path):
    assert "No round yet" in words(empty, "league.html") and "league" not in badge(empty)
    desk = write_league(shutil.copytree(empty.desk, tmp_path / "desk"), 2, 0)
    assert "No round has a result yet" in words(build(desk), "index.html")
    (path,) = (desk / LEAGUE_FOLDER / "rounds").iterdir()
    path.write_text("{")
    built = build(desk)
    assert all(path.name in words(built, each) for each in ("index.html", "league.html"))
    assert "unreadable" in badge(built) and (built.out / "cautious/score.html").exists()
    shutil.rmtree(desk / LEAGUE_FOLDER)
    (desk / "policy/league.toml").unlink()
    assert "bullpen league init" in words(build(desk), "league.html")
