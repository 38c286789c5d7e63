import base64
from datetime import timedelta

import pytest
from nacl.public import PrivateKey, SealedBox

from tests.support.feeds import Finnhub
from tests.support.github import route

KEY = PrivateKey.generate()


@route(r"GET /actions/secrets")
def _list_secrets(github, _):
    return {"total_count": len(github.secrets), "secrets": [{"name": name} for name in github.secrets]}


@route(r"GET /actions/secrets/public-key")
def _public_key(*_):
    return {"key_id": "1", "key": base64.b64encode(bytes(KEY.public_key)).decode()}


@route(r"PUT /actions/secrets/(\w+)")
def _put_secret(github, request, name):
    github.secrets[name] = SealedBox(KEY).decrypt(base64.b64decode(request.json()["encrypted_value"])).decode()


@route(r"PUT /actions/permissions/workflow")
def _put_settings(github, request):
    github.may_open_pulls = request.json()["can_approve_pull_request_reviews"]


@pytest.fixture
def new(actions, live, proxy):
    """A PAUSED desk with an empty calendar, and the secrets that the workflow would pass."""
    finnhub = Finnhub(proxy)
    finnhub.dates = {symbol: [live.today() + timedelta(days=30)] for symbol in ("AAPL", "KO")}
    live.edit(live.earnings_file({}) | {"memory/control.md": "STATUS: PAUSED\n"})
    live.env = finnhub.env | actions.github.env
    return live


def test_setup_opens_a_calendar_that_approve_merges_and_leaves_activation_to_the_owner(actions, new):
    found = new.bullpen("setup", "--json").ok().json
    (pull,) = actions.github.pulls()
    assert found["calendar_pull"] == pull["html_url"] and found["doctor"]["failed"] == 1
    assert found["secrets"]["FINNHUB_API_KEY"] and not found["secrets"]["TELEGRAM_BOT_TOKEN"]
    assert "merge" in found["left"][0] and "ACTIVE" in found["left"][1]
    assert "Merged" in actions.comment(pull["number"], "/approve")
    again = new.bullpen("setup", "--json").ok().json
    assert again["doctor"]["failed"] == 0 and len(again["left"]) == 1 and not actions.github.pulls()
    assert new.hub.read("memory/control.md") == "STATUS: PAUSED\n" and not new.orders()


def test_setup_names_the_setting_that_keeps_actions_from_opening_pull_requests(actions, new):
    actions.github.may_open_pulls = False
    ran = new.bullpen("setup", "--json")
    assert ran.code == 1 and "Allow GitHub Actions to create and approve" in ran.json["left"][0]


def test_setup_without_secrets_names_them(new):
    ran = new.bullpen("setup", "--json", keys=False)
    assert ran.code == 1 and "ALPACA_API_SECRET_KEY" in ran.json["left"][0] and "earnings.csv" in ran.json["left"][1]


def test_a_trusted_feed_needs_no_pull_request(actions, new):
    assert new.bullpen("setup", "--json", "--trust-feed").ok().json["doctor"]["failed"] == 0
    assert "trust_feed = true  #" in new.hub.read("policy/profiles/cautious.toml") and not actions.github.pulls()


def test_the_guide_stores_what_is_typed_and_changes_the_setting(actions, new, monkeypatch):
    github, typed = actions.github, new.secrets()
    github.secrets, github.may_open_pulls = {"HEARTBEAT_URL": "kept"}, False
    typed = {name: value for name, value in typed.items() if not name.startswith("GITHUB_")}
    monkeypatch.setattr("click.prompt", lambda question, **_: typed.get(question.split()[0], ""))
    monkeypatch.setattr("click.confirm", lambda _, default, err: default)
    for name, value in github.env_of("owner").items():
        monkeypatch.setenv(name, value)
    ran = new.bullpen("setup", "--ask", keys=False).ok()
    assert github.secrets == typed | {"HEARTBEAT_URL": "kept"} and github.may_open_pulls and len(github.pulls()) == 1
    assert not any(value in ran.out + ran.err for value in typed.values())


def test_setup_says_that_the_vendors_forbid_redistributing_their_data(new):
    assert "Alpaca and Finnhub forbid redistributing their data" in new.bullpen("setup", "--no-ask").ok().out
