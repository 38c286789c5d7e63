from datetime import UTC, date, datetime, timedelta

from bot.adapters.github import github_from
from bot.app.publishing import open_first_calendar
from tests.support.proxy import Response

CALENDAR = "policy/earnings.csv"


def asked(proxy):
    return [request.query["symbol"] for request in proxy.requests if request.host == "finnhub.io"]


def test_one_pull_request_is_kept_up_to_date_and_merging_it_lets_the_desk_buy(live, github, finnhub, proxy):
    live.edit(empty := live.earnings_file({}))
    finnhub.dates = {"AAPL": [date(2026, 4, 30)]}
    live.run("08:00").ok()
    (pull,) = github.pulls()
    assert "| AAPL | 2026-04-30 | none | [Finnhub](https://finnhub.io/" in pull["body"]
    finnhub.dates["KO"] = [date(2026, 4, 28)]
    live.run("16:30").ok()
    assert asked(proxy) == ["AAPL", "KO"]
    live.run("2026-03-09 08:30").ok()
    (pull,) = github.pulls("all")
    assert "| KO | 2026-04-28" in pull["body"] and github.changed(pull["number"]) == [CALENDAR]
    assert live.read(CALENDAR) == empty[CALENDAR]
    github.merge(pull["number"])
    live.run("09:35").ok()
    live.run("2026-03-16 16:30").ok()
    assert live.orders("buy") and len(github.pulls("all")) == 1
    assert not [each for each in github.tickets() if "EARNINGS" in each["title"]]


def test_trust_feed_buys_without_a_merge_and_leaves_the_policy_alone(folder_desk, finnhub, issues):
    folder_desk.edit(empty := folder_desk.earnings_file({}))
    folder_desk.replace("policy/profiles/cautious.toml", "trust_feed = false", "trust_feed = true")
    finnhub.dates = {symbol: [date(2026, 4, 30)] for symbol in ("AAPL", "KO")}
    checks = folder_desk.bullpen("doctor", "--json").json["profiles"]["cautious"]
    assert [each["state"] for each in checks if each["check"] == "earnings"] == ["ok"]
    folder_desk.run("08:00").ok()
    folder_desk.run("09:35").ok()
    assert folder_desk.orders("buy") and folder_desk.read(CALENDAR) == empty[CALENDAR]
    assert not issues.pulls() and folder_desk.alerts() == []


def test_the_feed_never_moves_the_owners_own_date_later(folder_desk, finnhub):
    folder_desk.edit(folder_desk.earnings_file({"AAPL": date(2026, 3, 3)}))
    folder_desk.replace("policy/profiles/cautious.toml", "trust_feed = false", "trust_feed = true")
    finnhub.dates = {"AAPL": [date(2026, 4, 30)]}
    folder_desk.run("09:35").ok()
    assert folder_desk.orders() == []


def test_a_dead_feed_holds_nothing_up(folder_desk, finnhub, proxy):
    proxy.mount("finnhub.io", lambda request: Response(500))
    folder_desk.run("09:35").ok()
    assert folder_desk.orders("buy") and "KO" not in asked(proxy)


def test_set_up_opens_the_first_pull_request_once(live, github, finnhub):
    live.edit(live.earnings_file({}))
    finnhub.dates = {"AAPL": [datetime.now(UTC).date() + timedelta(days=30)]}  # Set-up goes by the clock of the host.
    pulls = [open_first_calendar(live.main(), github_from(github.env_of("owner")), "cautious") for _ in range(2)]
    assert [pull.number for pull in pulls] == [1, 1] and github.changed(1) == [CALENDAR]


def test_two_profiles_ask_once_and_share_one_pull_request(live, github, finnhub, proxy):
    live.edit(live.earnings_file({}))
    live.replace("policy/profiles/aggro.toml", 'broker = "auto"', 'broker = "local"')
    finnhub.dates = {"AAPL": [date(2026, 4, 30)]}
    live.run("08:00").ok()
    live.run("08:10", profile="aggro").ok()
    assert asked(proxy) == ["AAPL", "KO"]
    assert len(github.pulls("all")) == github.calls.count("POST /git/commits") == 1


def test_the_pull_request_keeps_the_owners_columns_comments_and_rows(live, github, finnhub):
    kept = [
        "Note;Ticker;Date;Source;Verified",
        "# Checked on Sundays",
        "mine;KO;04/28/2026;https://ir.example/;03/01/2026",
    ]
    old = '"call;\r\nat five";aapl;01/29/2026;https://ir.example/;01/02/2026'
    live.edit({CALENDAR: "\ufeff" + "\r\n".join([*kept[:2], old, kept[2]])})
    finnhub.dates = {"AAPL": [date(2026, 4, 30)], "KO": [date(2026, 4, 29)]}
    live.run("08:00").ok()
    github.merge(github.pulls()[0]["number"])
    lines = live.read(CALENDAR).splitlines()
    assert [*lines[:2], *lines[4:]] == kept
    assert lines[2] == '"call;' and lines[3].startswith('at five";AAPL;2026-04-30;https://finnhub.io/')
    live.bullpen("check").ok()


def test_a_stock_that_has_just_reported_is_proposed_as_not_before_until_the_feed_reaches_its_date(
    live, github, finnhub
):
    live.edit(live.earnings_file({}))
    finnhub.dates = {"AAPL": [date(2026, 2, 20), date(2026, 5, 21)], "KO": [date(2026, 2, 24)]}  # KO's was put off.
    finnhub.reported, finnhub.horizon = {date(2026, 2, 20)}, date(2026, 3, 30)
    live.run("08:00").ok()
    (pull,) = github.pulls()
    assert "| AAPL | not before 2026-04-17 |" in pull["body"] and "| KO" not in pull["body"]
    github.merge(pull["number"])
    live.run("09:35").ok()
    assert live.books.positions == {"AAPL": 24}
    finnhub.horizon = date(2026, 5, 30)
    live.run("2026-03-10 08:00").ok()
    assert "| AAPL | 2026-05-21 | 2026-04-17 |" in github.pulls()[0]["body"]
