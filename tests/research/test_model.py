import sys
import threading

import pytest

from bot.research.model_prompts import ROWS, shipped
from tests.support.models import error
from tests.support.models_desk import HEADLINES, evidence_desk, set_agents, turns_of

TWELVE = set(ROWS) - {"answer", "lesson"}


@pytest.fixture
def desk(tmp_path, proxy):
    return evidence_desk(tmp_path, proxy, ("AAPL", "MSFT"), remote=False).at("08:00")


def propose(desk, models, *more, symbols="AAPL", profile="cautious"):
    return desk.bullpen("propose", "--profile", profile, "--symbols", symbols, *models.flags, "--json", *more)


@pytest.mark.parametrize(("rounds", "calls", "characters"), [(1, 12, 60_000), (3, 22, 120_000)])
def test_all_twelve_roles_speak_within_the_prompt_budget(desk, models, rounds, calls, characters):
    result = propose(desk, models, "--rounds", rounds).ok().json
    assert {role for role, turn in turns_of(result["packet"]).items() if turn["stance"] != "failed"} == TWELVE
    assert len(models.calls) == calls
    assert sum(len(call.text) for call in models.calls) <= characters


def test_a_later_round_has_all_the_evidence_and_the_last_point_in_full(desk, models):
    ending = "and this is how it ends."
    for role in ("bull", "market_analyst"):
        models.change(role, summary=f"{'It goes on. ' * 20}The {role} says so, {ending}")
    propose(desk, models, "--rounds", 3).ok()
    last, ruling = models.asked("bear")[2].prompt, models.asked("research_manager")[0].prompt
    assert last.partition("Said so far")[0] == ruling.partition("Said so far")[0]
    assert last.count(ending) == last.count(f"The bull says so, {ending}") == 1 and ruling.count(ending) == 4


def test_the_roles_of_a_phase_and_the_symbols_run_side_by_side(desk, models):
    for roles, count in (
        ([r for r in TWELVE if "analyst" in r], 8),
        (("bull", "bear"), 4),
        (("aggressive", "conservative", "neutral"), 3),
    ):
        together = threading.Barrier(count, timeout=20)
        for role in roles:
            models.on(role, lambda _, together=together: [together.wait(), None][1])
    assert len(propose(desk, models, "--rounds", 1, symbols="AAPL,MSFT").ok().json["plan"]["intents"]) == 2


def test_bull_and_bear_open_on_different_evidence_and_then_hear_each_other(desk, models):
    models.change("bull", summary="The bull's own words.")
    propose(desk, models, "--rounds", 2).ok()
    (bull, _), (bear, reply) = models.asked("bull"), models.asked("bear")

    def citable(call):
        return call.schema["properties"]["claims"]["items"]["properties"]["source"]["enum"]

    assert citable(bull) == ["AAPL:market", "AAPL:setting", "AAPL:news", "AAPL:social"]
    assert citable(bear) == ["AAPL:market", "AAPL:setting", "AAPL:fundamentals", "AAPL:events", "AAPL:news"]
    headline = HEADLINES[0].format("AAPL")
    assert ("net_margin" in bull.text, "net_margin" in bear.text) == (False, True)
    assert (headline in bull.text, headline in bear.text) == (True, True)
    assert ("bull's own words" in bear.text, "bull's own words" in reply.text) == (False, True)


def test_shared_text_comes_first_and_the_roles_own_last(desk, models):
    propose(desk, models, "--rounds", 1).ok()
    assert len({call.body["messages"][0]["content"] for call in models.calls}) == 1
    voices = [models.asked(role)[0] for role in ("aggressive", "conservative", "neutral")]
    shared, own = zip(*(call.prompt.split(shipped(call.role)) for call in voices), strict=True)
    assert (len(set(shared)), max(map(len, own)) < 100) == (1, True)


def test_a_debate_ends_when_nothing_new_is_said(desk, models):
    models.on(
        "*", lambda call: call.good_answer() | {"is_new": False} if "is_new" in call.schema["properties"] else None
    )
    packet = propose(desk, models, "--rounds", 5).ok().json["packet"]
    assert (len(models.asked("bull")), len(models.asked("neutral"))) == (2, 2)
    assert {turn["round"] for turn in turns_of(packet).values()} == {1}


def test_a_symbol_fails_alone(desk, models):
    models.on("research_manager", lambda _: error(400, "bad", "No."), symbol="AAPL")
    result = propose(desk, models, "--rounds", 1, symbols="AAPL,MSFT").ok().json
    assert [intent["symbol"] for intent in result["plan"]["intents"]] == ["MSFT"]
    assert [finding["rating"] for finding in desk.events("Researched")[0]["findings"]] == ["failed", "candidate"]


def test_a_profiles_prompt_wins_over_the_desks_and_a_change_is_on_the_record(desk, models):
    propose(desk, models, "--rounds", 1).ok()
    set_agents(
        desk.owner, 'analysts = ["market"]', "[prompts]", 'bull = "The desk\'s bull."', 'bear = "The desk\'s bear."'
    )
    own = desk.read("policy/profiles/cautious.toml") + '\n[agents.prompts]\nbull = """\nMy own\nbull."""\n'
    desk.edit({"policy/profiles/cautious.toml": own})
    models.calls.clear()
    propose(desk, models, "--rounds", 1).ok()
    (bull,), (bear,) = models.asked("bull"), models.asked("bear")
    assert ("My own\nbull." in bull.prompt, "desk's bull" in bull.prompt, "desk's bear" in bear.prompt) == (
        True,
        False,
        True,
    )
    assert "AAPL:news" not in bull.text
    assert len({each["value"] for each in desk.events("SetupChanged") if each["part"] == "prompts"}) == 2


def test_propose_shows_each_turn_as_it_is_made(desk, models):
    seen = []
    models.change("research_manager", summary="The bull has it.")
    models.on("trader", lambda _: seen.append(sys.stderr.getvalue()))
    propose(desk, models, "--rounds", 1).ok()
    assert "AAPL Research manager: The bull has it." in seen[0]
    assert "Trader" not in seen[0]


def test_the_owners_note_reaches_the_trader_and_a_query_is_answered_once(desk, models):
    desk.control("STATUS: ACTIVE", "NOTE: I would rather own less software.", "QUERY: How much cash is there?")
    models.change("answer", text="All of it is cash.")
    propose(desk, models, "--rounds", 1).ok()
    propose(desk, models, "--rounds", 1).ok()
    assert "less software" in models.asked("trader")[0].prompt
    assert "less software" not in models.asked("bull")[0].prompt
    assert [each["answer"] for each in desk.events("QueryAnswered")] == ["All of it is cash."]
