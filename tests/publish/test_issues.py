from datetime import date

from tests.support.proxy import Response


def incidents(github, state="open"):
    return {each["title"].split("(")[1][:-1]: each for each in github.tickets(state) if "(" in each["title"]}


def test_uncovered_shares_are_one_issue_that_opens_updates_and_closes(folder_desk, issues):
    desk = folder_desk
    desk.control("STATUS: RISK_OFF", "MANAGE: cautious ALL")
    desk.books.hold("AAPL", 10, 200)
    desk.books.hold("KO", 5, 200)
    desk.run("09:30").ok()
    desk.control("STATUS: PAUSED")
    desk.books.cancel(desk.books.open_orders("AAPL")[0])
    issues.fail("POST /issues", 502, done=True)
    desk.run("09:40")
    desk.books.cancel(desk.books.open_orders("KO")[0])
    desk.run("09:50")
    (issue,) = issues.tickets("all")
    assert "10 AAPL have no stop" in issue["body"] and "5 KO have no stop" in issue["body"]
    issues.calls.clear()
    desk.run("10:00")
    assert issues.calls == []
    desk.control("STATUS: RISK_OFF")
    desk.run("10:10").ok()
    assert issues.tickets() == [] and "This was over" in incidents(issues, "closed")["UNCOVERED"]["body"]


def test_missed_routines_are_one_issue_until_three_days_go_well(folder_desk, issues):
    folder_desk.control("STATUS: RISK_OFF")
    for when in ("08:00", "Tue 16:30", "Wed 12:30", "Wed 16:30", "Thu 12:30", "Thu 16:30", "Fri 12:30"):
        folder_desk.run(when).ok()
    assert "2026-03-03: premarket, open, midday" in incidents(issues)["ROUTINE_MISSED"]["body"]
    folder_desk.run("Fri 16:30").ok()
    assert issues.tickets() == [] and len(issues.tickets("all")) == 1


def test_a_month_in_cash_is_an_alert_that_names_the_rule(folder_desk, issues, telegram):
    folder_desk.edit(folder_desk.earnings_file({}))
    folder_desk.run("09:35").ok()
    assert "Set FINNHUB_API_KEY" in incidents(issues)["EARNINGS_RUNNING_OUT"]["body"]
    folder_desk.run("2026-04-02 16:30").ok()
    assert "EARNINGS_UNKNOWN stood in the way" in incidents(issues)["DROUGHT"]["body"]
    assert "no trusted date for the next earnings” stood in the way" in "".join(telegram.texts)


def test_the_calendars_alert_comes_while_its_records_are_still_trusted(folder_desk, issues):
    folder_desk.edit(folder_desk.earnings_file(dict.fromkeys(("AAPL", "KO"), date(2026, 5, 20))))
    folder_desk.run("2026-04-08 08:00").ok()
    assert "EARNINGS_RUNNING_OUT" not in incidents(issues)
    folder_desk.run("2026-04-10 09:35").ok()
    assert "EARNINGS_RUNNING_OUT" in incidents(issues) and "EARNINGS_UNKNOWN" not in str(folder_desk.events())


def test_a_failed_step_is_told_once_and_its_issue_outlasts_an_idle_run_that_reaches_no_broker(
    folder_desk, issues, telegram, tmp_path
):
    desk, summary = folder_desk, tmp_path / "summary.md"
    desk.run("08:00").ok()
    telegram.take()
    for when in ("08:10", "08:20"):
        desk.env = {"ALPACA_API_SECRET_KEY": ""}
        assert desk.run(when, "--step", "guard").code == 1
        desk.env = {"GITHUB_RUN_ID": when[-2:], "GITHUB_STEP_SUMMARY": str(summary)}
        desk.run(None, "--step", "publish").ok()
    (text,) = telegram.texts
    assert "A run failed" in text and "ALPACA_API_SECRET_KEY" in text and "actions/runs/10" in text
    assert "❌ Missing or empty" in summary.read_text() and "Monday 2 March" in summary.read_text()
    desk.alpaca.fail("GET /v2/*", times=99)
    desk.run("08:30").ok()
    assert "ALPACA_API_SECRET_KEY" in incidents(issues)["RUN_FAILED"]["body"]
    desk.alpaca.heal()
    desk.run("08:40").ok()
    assert list(incidents(issues, "closed")) == ["RUN_FAILED"] and not incidents(issues)


def test_a_profile_that_cannot_be_read_still_reaches_its_owner(folder_desk, issues, telegram):
    folder_desk.edit({"policy/profiles/cautious.toml": "version = \n"})
    assert folder_desk.run("09:35").code == 2
    assert "cautious.toml" in telegram.texts[0] and "cautious.toml" in incidents(issues)["RUN_FAILED"]["body"]


def test_github_being_down_holds_up_neither_the_order_nor_telegram(folder_desk, issues, telegram):
    issues.fail("POST .*", 503)
    folder_desk.run("09:35").ok()
    assert folder_desk.orders("buy") and "Bought" in telegram.texts[0] and not issues.comments
    folder_desk.run("09:40").ok()
    assert len(issues.comments) == 1


def test_a_dead_model_is_one_issue_and_one_message(folder_desk, issues, telegram, proxy):
    gone = {"error": {"message": "The model does not exist", "code": "model_not_found"}}
    proxy.mount("api.groq.com", lambda request: Response(404, gone))
    folder_desk.env["GROQ_API_KEY"] = "standin-groq-key"
    for when in ("08:00", "08:30"):
        folder_desk.run(when)
    assert list(incidents(issues, "all")) == ["RESEARCH_FAILED"]
    (text,) = telegram.texts
    assert "The model did not answer" in text and "Failed:" not in text and "tokens" not in text


def test_a_difference_in_the_books_says_how_to_accept_it_and_closes_once_accepted(folder_desk, issues):
    folder_desk.run("08:00").ok()
    folder_desk.books.cash += 500
    folder_desk.run("09:31")
    line = incidents(issues)["CASH_MISMATCH"]["body"].split("`")[1]
    folder_desk.control("STATUS: ACTIVE", line)
    folder_desk.run("09:32")
    assert "CASH_MISMATCH" in incidents(issues, "closed")
