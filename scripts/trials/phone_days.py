"""The rehearsal in which the owner steers from a phone, and a stranger tries both doors."""

from tests.support.live_desk import trend

STRANGER = 42


def phone_days(rehearsal):
    live, phone, github, expect = rehearsal.live, rehearsal.telegram, rehearsal.github, rehearsal.expect
    issue = github.open_issue("owner", "Steering")["number"]

    def wake(when, what="cron", **how):
        live.at(when)
        return rehearsal.run(what, "wake.yml", "schedule", **how)

    def told(words):
        return sum(words in text for text in phone.texts)

    wake("08:02")
    expect("a buy is planned", live.plan()[1]["intents"])
    live.at("09:00")
    phone.say("/halt pause", user=STRANGER, chat=STRANGER)
    phone.say("/halt please")
    wake("09:47", "cron, after /halt on Telegram")
    expect("nothing was bought", not any(books.orders for books in rehearsal.books.values()))
    expect("the stranger paused nothing", "STATUS: RISK_OFF\n" in live.read("memory/control.md").partition("<!--")[0])
    expect("the halt was answered once, by five readings", told("The desk is RISK_OFF") == 1 and not phone.updates)

    wake("16:32")
    phone.say("/resume")
    phone.say("/ask MSFT")
    run = wake("18:53", "cron, after /resume and /ask")
    expect("the idle wake-up was one job", list(run.jobs) == ["What is due"])
    expect("/ask was answered", told("(MSFT) on") == 1)
    (pull,) = [each["number"] for each in github.pulls() if each["head"]["ref"] == "bullpen/resume"]
    expect("/resume only opened a pull request", "STATUS: RISK_OFF\n" in live.read("memory/control.md"))
    rehearsal.comment(pull, "owner", "/approve")

    live.at("Tue 07:30").market.set_history("MSFT", trend(200, 0.15))
    phone.read_faults = [502] * 10
    wake("09:47", "cron, with Telegram unreadable")
    phone.read_faults = []
    held = live.books.positions.get("MSFT", 0)
    expect("the desk buys again, and says that it cannot read Telegram", held > 5 and told("The desk trades on"))
    main = live.hub.head()
    run = rehearsal.comment(issue, "stranger", "/sell MSFT cautious")
    expect("the stranger's /sell changed nothing", len(run.jobs) == 1 and live.hub.head() == main)
    rehearsal.comment(issue, "owner", "/sell MSFT 5 cautious please")
    expect("the sale did not wait for the schedule", live.books.positions.get("MSFT") == held - 5)

    keys = rehearsal.runner.secrets
    rehearsal.runner.secrets = keys | {"AGGRO_ALPACA_API_SECRET_KEY": "a-key-that-was-revoked"}
    run = wake("11:26", "cron, with a revoked key for aggro", green=False)
    rehearsal.runner.secrets = keys
    expect(
        "5 were sold once, and the rest is covered",
        live.books.positions["MSFT"] == held - 5 == live.books.covered("MSFT"),
    )
    live.assert_books_agree()
    expect(
        "only aggro's job failed",
        [job.partition("-")[0] for job in run.jobs if run.jobs[job] != "success"] == ["aggro"],
    )
    built = any(process["arguments"][0] == "site" for process in run.processes)
    pages = "".join(path.read_text() for path in rehearsal.runner.pages.glob("aggro/*.html"))
    expect("the failed run was followed by a Pages build that shows it", built and "A run failed" in pages)
    expect("and by a message", told("A run failed") == 1)
