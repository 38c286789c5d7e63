"""A scripted outside agent, which has a clone and no key. The desk's own runs have the keys."""

import json
import re
from datetime import date

import pytest

from bot.adapters.files.policy import TEMPLATE
from bot.core.evidence import Packet, digest
from tests.support.feeds import Finnhub
from tests.support.git import git
from tests.support.live_desk import LiveDesk
from tests.support.telegram import Telegram


def outside(live):
    live.replace("policy/agents.toml", 'provider = "auto"', 'provider = "outside"')
    live.run("08:00").ok()
    return live


@pytest.fixture
def desk(tmp_path, proxy):
    return outside(LiveDesk(tmp_path, proxy, remote=False))


def agent(live, *arguments, clone=None):
    asked = len(live.proxy.requests)
    ran = live.bullpen(*arguments, "--profile", "cautious", "--json", clone=clone, keys=False)
    assert len(live.proxy.requests) == asked
    return ran


def example(**changes):
    """The document that AGENTS.md shows."""
    document = json.loads(re.search(r"```json\n(.*?)```", (TEMPLATE / "AGENTS.md").read_text(), re.DOTALL)[1])
    document["views"][0] |= changes
    return document


def submit(live, document, clone=None):
    file = live.owner.parent / "answer.json"
    file.write_text(json.dumps(document, indent=1))
    return agent(live, "plan", "submit", file, clone=clone)


def papers(live):
    return sorted((live.main() / "memory/cautious").glob("p*/*.json"))


def test_an_agent_with_no_key_goes_from_the_briefing_to_a_fill(live):
    assert not papers(outside(live))
    clone = live.at("08:20").fresh_clone()
    git(clone, "switch", "-qc", "plan")
    shown = agent(live, "briefing", clone=clone).ok().json
    assert shown["state"] == "open"
    market = shown["briefing"]["dossiers"][0]["sources"][0]
    claim = {"text": f"Its average is ${market['figures']['sma_50']:.2f}.", "source": market["id"]}
    files = submit(live, example(claims=[claim]), clone).ok().json["files"]
    assert git(clone, "status", "--porcelain", "-uall").split()[1::2] == files
    live.edit({path: (clone / path).read_text() for path in files})  # The pull request is merged.
    live.run("09:35").ok()
    assert live.books.positions["AAPL"] == int(live.plan()[1]["intents"][0]["qty"])
    assert live.events("PlanAdopted")[0]["engine"] == "outside: my-agent"
    live.assert_books_agree()


def test_an_agent_can_have_evidence_on_any_approved_symbol_and_buy_it(desk):
    assert agent(desk, "briefing", "--symbols", "GME").code == 2
    (dossier,) = agent(desk, "briefing", "--symbols", "KO").ok().json["briefing"]["dossiers"]
    assert [source["id"] for source in dossier["sources"]] == ["KO:market"]
    claim = {"text": "It has fallen.", "source": "KO:market", "figures": {"close": 200}}
    submit(desk, example(symbol="KO", claims=[claim], thesis="It is cheap.", invalidation="It falls on.")).ok()
    desk.run("09:35").ok()
    assert list(desk.books.positions) == ["KO"]


def test_with_keys_a_symbols_full_evidence_is_added_to_the_briefing(desk):
    desk.bullpen("briefing", "--profile", "cautious", "--symbols", "KO", "--fetch").ok()
    dossiers = agent(desk, "briefing").ok().json["briefing"]["dossiers"]
    assert [each["symbol"] for each in dossiers] == ["AAPL", "KO"] and len(dossiers[1]["sources"]) > 1


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"claims": [{"text": "A blog likes it.", "source": "https://blog.example/" + "a" * 60}]}, "UNKNOWN_SOURCE"),
        ({"symbol": "GME"}, "UNKNOWN_SOURCE"),
        ({"claims": [{"text": "It rose.", "source": "AAPL:market", "figures": {"close": 250}}]}, "WRONG_FIGURE"),
        ({"thesis": "There is support at 125."}, "UNGROUNDED"),
        ({"claims": []}, "UNGROUNDED"),
        ({"confidence": 0.3}, "NOT_PLANNED"),
    ],
)
def test_submit_names_a_sure_refusal_and_writes_nothing(desk, changes, code):
    ran = submit(desk, example(**changes))
    assert (ran.code, ran.json["violations"][0]["code"]) == (3, code)
    assert not papers(desk)


def test_submit_knows_of_a_missing_earnings_date_and_of_old_prices(desk):
    desk.edit(desk.earnings_file({}))
    ran = submit(desk.at("10:01"), example())
    assert {violation["code"] for violation in ran.json["violations"]} == {"SOURCE_AGE", "EARNINGS_UNKNOWN"}


def test_submit_goes_by_the_dates_of_a_trusted_feed(tmp_path, proxy):
    live, finnhub = LiveDesk(tmp_path, proxy, remote=False), Finnhub(proxy)
    live.env |= finnhub.env
    finnhub.dates = {symbol: [date(2026, 4, 30)] for symbol in ("AAPL", "KO")}
    live.edit(live.earnings_file({}))
    live.replace("policy/profiles/cautious.toml", "trust_feed = false", "trust_feed = true")
    assert submit(outside(live), example()).ok().json["plan"]["intents"][0]["symbol"] == "AAPL"


@pytest.mark.parametrize("document", [example(qty=5000), example(sources=[]), example() | {"briefing": "2026-02-27-1"}])
def test_a_malformed_or_outdated_document_is_bad_input(desk, document):
    assert submit(desk, document).code == 2
    assert not papers(desk)


def own_source(study, intent):
    study["sources"].append(study["sources"][0] | {"id": "AAPL:blog", "kind": "news", "origin": "blog.example"})
    study["turns"][0]["claims"].append({"text": "A blog likes it.", "source": "AAPL:blog"})


def invented_level(study, intent):
    study["assessment"]["thesis"] = intent["thesis"] = "There is support at 125."


@pytest.mark.parametrize(("forge", "code"), [(own_source, "UNKNOWN_SOURCE"), (invented_level, "UNGROUNDED")])
def test_the_gateway_refuses_files_that_were_written_directly(desk, forge, code):
    made = submit(desk, example()).ok().json
    forge(made["packet"]["studies"][0], made["plan"]["intents"][0])
    made["plan"]["packet_sha256"] = digest(Packet.model_validate(made["packet"]))
    desk.edit({path: json.dumps(made[kind]) for path, kind in zip(made["files"], ("packet", "plan"), strict=True)})
    desk.run("09:35")
    assert [violation["code"] for violation in desk.events("BuyJudged")[0]["violations"]] == [code]
    assert not desk.orders()


@pytest.mark.parametrize(
    "stored", ["La media de 50 días es 200,00 $.", "La media de 50 días es 200,00 $ [50-day average]."]
)
def test_files_with_no_label_or_a_false_one_are_shown_with_the_true_one(desk, proxy, tmp_path, stored):
    """Release 0.2.0 stored no labels."""
    desk.env |= (telegram := Telegram(proxy)).env
    made = submit(desk, example(thesis=stored)).ok().json
    view, intent = made["packet"]["studies"][0]["assessment"], made["plan"]["intents"][0]
    assert view["thesis"] == (true := "La media de 50 días es 200,00 $ [latest price or close].")
    view["thesis"] = intent["thesis"] = stored
    made["plan"]["packet_sha256"] = digest(Packet.model_validate(made["packet"]))
    desk.edit({path: json.dumps(made[kind]) for path, kind in zip(made["files"], ("packet", "plan"), strict=True)})
    desk.run("09:35").ok()
    desk.bullpen("site", "--out", tmp_path / "site").ok()
    pages = "".join(page.read_text() for page in (tmp_path / "site").rglob("*.html"))
    assert true in telegram.texts[0] and true in pages and stored not in pages + telegram.texts[0] + desk.journal()


def test_an_unanswered_briefing_is_refreshed_only_once_it_is_stale(desk):
    desk.run("08:30").ok()
    assert len(desk.events("Briefed")) == 1
    assert agent(desk.at("10:30"), "briefing").json["state"] == "stale"
    desk.run("10:31").ok()
    submit(desk, example()).ok()
    assert agent(desk, "briefing").json["state"] == "answered"
    desk.run("10:40").ok()
    assert desk.books.positions["AAPL"] > 0


def test_an_expired_outside_plan_is_never_replaced_by_the_desks_own_research(desk):
    submit(desk, example()).ok()
    desk.replace("policy/agents.toml", 'provider = "outside"', 'provider = "heuristic"')
    before = papers(desk)
    desk.run("13:00")
    assert papers(desk) == before
    assert [violation["code"] for violation in desk.events("BuyJudged")[0]["violations"]] == ["PACKET_AGE"]


def test_an_agent_can_sell_a_holding(desk):
    submit(desk, example()).ok()
    desk.run("09:35").ok()
    desk.control("STATUS: ACTIVE", "QUERY: Why hold it?")
    desk.run("Tue 08:00").ok()
    sale = {"symbol": "AAPL", "action": "exit", "reason": "The case is gone."}
    answers = {"Why hold it?": "No reason."}
    submit(desk, {"version": 1, "briefing": "2026-03-03-1", "agent": "a", "sales": [sale], "answers": answers}).ok()
    desk.run("09:35").ok()
    assert not desk.books.positions
    assert desk.events("QueryAnswered")[0]["answer"] == "No reason."
