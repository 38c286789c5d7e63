"""The league on the dashboard, in a real Chromium."""

import shutil
from datetime import date
from xml.etree import ElementTree

import pytest

from bot.app.league.table import read_league
from bot.core.league import LEAGUE_FOLDER
from bot.core.text import minus
from tests.site.test_browser import DESKTOP, OVERFLOW, PHONE, SMALL_PHONE, look, serious_findings, visit
from tests.site.test_pages import words
from tests.support import cli
from tests.support.site_desks import MARKUP, write_league

OPEN_ALL = "document.querySelectorAll('details').forEach((each) => (each.open = true))"


def badge(built):
    return ElementTree.parse(built.out / "badge.svg").getroot().get("aria-label")


@pytest.fixture(scope="module")
def crowded(build, tmp_path_factory):
    return build(write_league(cli.new_desk(tmp_path_factory.mktemp("crowded"), "PAUSED"), 15, 40, "contaminated"))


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
def test_fifteen_entrants_with_hostile_names_fit_and_stay_text(page, crowded, width, scheme):
    for path in ("index.html", "league.html"):
        visit(page, crowded, path)
        page.evaluate(OPEN_ALL)
        for each in (SMALL_PHONE, width):
            look(page, each, scheme)
            assert page.evaluate(OVERFLOW) == 0, (path, each)
        assert not serious_findings(page), path
        assert MARKUP in page.inner_text("main") and "CONTAMINATED" in page.inner_text("main")
    table, shown = read_league(crowded.desk), page.inner_text("main")
    assert all(each.verdict in shown for each in (*table.entrants, *table.pairs))
    assert all(f"{row.brier:.3f}" in shown for row in table.entrants if row.kind == "model")
    assert "Beat the median" in shown and "The provider is down" in shown and "(contaminated)" in badge(crowded)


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
