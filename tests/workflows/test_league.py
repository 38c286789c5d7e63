import json

ENTRY = "memory/shared/league/entries/2026-03-09/alice.json"


def entry(day="2026-03-09", name="alice"):
    return json.dumps({"version": 1, "day": day, "entrant": name, "scores": {"AAPL": 3, "KO": 1, "XOM": 2}})


def test_an_entrants_pull_request_may_add_its_scores_in_time_and_nothing_else(actions, live):
    number = actions.propose({ENTRY: entry()}, "agent/alice")
    actions.check(number).ok()
    assert "League entry of alice" in actions.said(number)[0] and "AAPL, XOM, KO" in actions.said(number)[0]
    refused = {
        "one file of scores": {ENTRY: entry(), "policy/league.toml": "version = 1\n"},
        "only the bot writes": {"memory/shared/league/rounds/2026-03-09.json": "{}"},
        "its place is not": {ENTRY: entry(name="bob")},
    }
    for at, (cause, files) in enumerate(refused.items()):
        assert cause in actions.check(actions.propose(files, f"try-{at}")).err
    live.edit({"memory/shared/league/rounds/2026-03-09.json": "{}"})
    assert "is not open" in actions.check(number).err


def test_the_preview_says_what_changes_in_the_league(actions, live):
    files = {
        "policy/league.toml": live.read("policy/league.toml").replace("# prompt", "prompt"),
        "policy/league.csv": live.read("policy/league.csv").replace("AAPL,Apple", "DELL,Dell"),
    }
    said = actions.check(actions.propose(files)).ok().summary
    assert "makes a new entrant" in said and "1 stock added" in said and "DELL" in said and "AAPL" in said
