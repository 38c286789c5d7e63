"""Takes a new desk from an empty folder through some trading days, by running its own workflow files under act.

Alpaca, Yahoo, Groq, Finnhub, GitHub and Telegram are stand-ins on loopback. The remote is a private bare repository.
"""

import json
import sys
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path
from tempfile import mkdtemp

import click

from bot.adapters.files.policy import TEMPLATE, load_universe
from bot.adapters.secrets import alpaca_names, binance_names
from bot.core.calendar import DAY, Calendar
from bot.core.market import STOCKS
from scripts.trials.cron_year import triggers
from scripts.trials.job_minutes import job_minutes
from scripts.trials.league_month import league_month
from scripts.trials.no_key_week import no_key_week
from scripts.trials.phone_days import phone_days
from scripts.trials.portfolio_month import portfolio_month
from scripts.trials.sklearn_week import sklearn_week
from tests.support import cli, strategies
from tests.support.feeds import Finnhub
from tests.support.forge_events import comment_event, pull_event, push_branch
from tests.support.git import Hub, git
from tests.support.github import ACTIONS_TOKEN, BOT, GitHub
from tests.support.live_desk import LiveDesk, trend
from tests.support.models import Models
from tests.support.proxy import Proxy
from tests.support.runner import Runner
from tests.support.telegram import Telegram

CAUTIOUS = "policy/profiles/cautious.toml"
NEW_YORK = Calendar(STOCKS).zone


class Rehearsal:
    def __init__(self, folder, proxy, models, prices="alpaca"):
        symbols = list(load_universe(TEMPLATE).of(STOCKS).instruments)
        self.live = live = LiveDesk(folder / "market", proxy, falling=set(symbols) - {"AAPL"}, remote=False)
        cli.bullpen("init", desk := folder / "desk", "--prices", prices).ok()
        live.owner, live.hub = desk, Hub(folder, desk)
        self.github, self.telegram, finnhub = (
            GitHub(proxy, live.hub, live.now),
            Telegram(proxy, live.now),
            Finnhub(proxy),
        )
        finnhub.dates = {symbol: [live.today() + 40 * DAY] for symbol in symbols}
        models.mount(proxy)
        self.models, self.runner, self.failures = models, Runner(folder, live, self.github), 0
        self.books = {"cautious": live.books, "aggro": live.alpaca.open_account()}
        self.keys = {name: books.env(name) for name, books in self.books.items()}
        # A profile of stocks ignores them, but they take the same way as a crypto profile's.
        self.keys["aggro"] |= {name: f"stand-in-{name.lower()}" for name in binance_names("aggro")}
        self.secrets = self.keys["cautious"] | self.keys["aggro"] | models.env | finnhub.env | self.telegram.env

    def expect(self, claim, holds):
        self.failures += not holds
        click.echo(f"    {'ok  ' if holds else 'FAIL'} {claim}")

    def run(self, what, workflow, event_name, event=None, sha=None, green=True):
        at = self.live.now().astimezone(NEW_YORK)
        run = self.runner.run(workflow, event_name, event, sha)
        jobs = ", ".join(name if result == "success" else f"{name} ({result})" for name, result in run.jobs.items())
        click.echo(f"{at:%a %H:%M %Z}  {what}: {jobs or 'no job'}. {run.seconds:.0f} s")
        if run.green != green:
            self.expect(f"the run is {'green' if green else 'red'}; see {run.log}", False)
        while self.github.dispatches:
            workflow, request = self.github.dispatches.pop()
            self.run("the bot's dispatch", workflow, "workflow_dispatch", {"inputs": request["inputs"]})
        return run

    def comment(self, number, login, body):
        event = comment_event(self.github, number, login, body)
        return self.run(f"{login} comments {body}", "comment.yml", "issue_comment", event)

    def control_pull(self, branch, files):
        """Returns its number and its preview."""
        push_branch(self.live.hub, branch, files)
        number = self.github.open_pull("owner", branch)["number"]
        self.run("a control pull request", "pull.yml", "pull_request", *pull_event(self.github, number))
        return number, "".join(each["body"] for each in self.github.comments_on(number))

    def merge(self, number):
        self.github.merge(number)
        return self.run(f"the owner merges #{number}", "wake.yml", "push")

    def cron(self, until):
        """Each shipped trigger from now to that time of today."""
        start, today = self.live.now(), self.live.today()
        end = self.live.at(until).now()
        runs, self.live.moment = [], start
        for at in sorted(at for at in triggers(today, today) if start < at <= end):
            self.live.moment = max(at, self.live.moment)
            runs.append(self.run("cron", "wake.yml", "schedule"))
        self.live.moment = max(end, self.live.moment)
        return runs

    def set_up(self, free_tier):
        github, live = self.github, self.live
        self.run("the first push, with no secret", "wake.yml", "push")
        self.runner.secrets, github.may_open_pulls = self.secrets, False
        run = self.run("set-up, with a setting forgotten", "setup.yml", "workflow_dispatch", green=False)
        self.expect("it names the setting", "Allow GitHub Actions to create" in run.log.read_text())
        github.may_open_pulls = True
        self.run("set-up", "setup.yml", "workflow_dispatch")
        (calendar,) = github.pulls()
        run = self.comment(calendar["number"], "stranger", "/approve")
        self.expect("only the job that reads ran, and nothing was merged", len(run.jobs) == 1 and github.pulls())
        self.comment(calendar["number"], "owner", "/approve")
        self.expect("the calendar is on main", "AAPL" in live.read("policy/earnings.csv"))
        agents = {} if free_tier else {"policy/agents.toml": "version = 1\nfree_tier = false\n"}
        number, preview = self.control_pull("activate", {"memory/control.md": "STATUS: ACTIVE\n"} | agents)
        self.expect("its preview says that the switch loosens", "Loosens" in preview and "PAUSED → ACTIVE" in preview)
        artifact = self.merge(number).log.with_name("dashboard")
        self.expect("with Pages off, the dashboard is an artifact", (artifact / "index.html").is_file())
        self.runner.pages.mkdir()

    def automatic_day(self):
        live, runs = self.live, self.cron("18:59")
        for name, books in self.books.items():
            done = [event["routine"] for event in live.events("RoutineDone", name)]
            self.expect(f"{name} did each routine once", done == ["premarket", "open", "midday", "close"])
            self.expect(f"{name} holds AAPL under a stop", 0 < books.positions.get("AAPL", 0) == books.covered("AAPL"))
            live.assert_books_agree(name, books)
            self.expect(f"{name} reported on Telegram", any(name in t and "Bought" in t for t in self.telegram.texts))
        posted = [each["body"] for each in self.github.comments.values() if each["user"]["login"] == BOT]
        self.expect("a model did the research", self.models.calls and "groq" in live.plan()[1]["engine"])
        self.expect("both plans were posted", sum(live.plan()[1]["id"] in body for body in posted) >= 2)
        built = sum(process["arguments"][0] == "site" for run in runs for process in run.processes)
        self.expect("the dashboard was built after the open and the close", built == 2)
        published = "".join(path.read_text() for path in self.runner.pages.glob("*/holdings.html"))
        self.expect("Pages shows both holdings at the close", published.count("At the close of") == 2)
        self.expect("the evening's wake-up was one job", len(runs[-1].jobs) == 1 and runs[-1].seconds < 60)

    def reviewed_day(self):
        live, text = self.live, self.live.read(CAUTIOUS)
        text = text.replace('mode = "auto"', 'mode = "review"').replace("order_pct = 15", "order_pct = 2")
        number, preview = self.control_pull("review", {CAUTIOUS: text})
        self.expect("its preview says that today's buy would be refused", "approved → **refused**" in preview)
        push_branch(live.hub, "review", {CAUTIOUS: text.replace("order_pct = 2", "order_pct = 12")})
        self.run("a second commit", "pull.yml", "pull_request", *pull_event(self.github, number))
        (comment,) = self.github.comments_on(number)
        self.expect("the one comment follows it", "none would have gone the other way" in comment["body"])
        self.merge(number)
        live.at("Tue 07:30").market.set_history("MSFT", trend(200, 0.15))
        self.cron("09:55")
        (plan,) = [pull for pull in self.github.pulls() if "plan" in pull["head"]["ref"]]
        self.expect("the plan waits, and nothing is bought", "MSFT" not in live.books.positions)
        self.merge(plan["number"])
        self.expect("the merged plan is filled", 0 < live.books.positions.get("MSFT", 0) == live.books.covered("MSFT"))
        live.assert_books_agree()
        self.comment(plan["number"], "owner", "/halt")
        self.expect("the switch is RISK_OFF", "STATUS: RISK_OFF" in live.read("memory/control.md"))

    def days(self):
        self.automatic_day()
        self.reviewed_day()

    def strategy_week(self):
        """The manual's strategy, as it stands, with a new dip to buy on each of three days and a fall on the fourth."""
        live, aggro = self.live, "policy/profiles/aggro.toml"
        files = strategies.files(strategies.DIP, "dip", "free_tier = false\n")
        files[aggro] = live.read(aggro).replace("version = 1\n", "version = 1\nenabled = false\n")
        number, preview = self.control_pull("strategy", files)
        self.expect("its preview warns of the new code", "dip.py is new" in preview and "no sandbox" in preview)
        self.merge(number)
        dips = {"Mon": "JPM", "Tue": "MSFT", "Wed": "XOM"}
        for day in ("Mon", "Tue", "Wed", "Thu", "Fri"):
            live.at(f"{day} 07:45").market.set_history("AAPL", trend(200, -0.05))
            if symbol := dips.get(day):
                live.market.set_history(symbol, [*trend(206, 0.15), 200])
            for clock in ("09:40", "12:45", "16:40"):
                live.at(clock)
                if (day, clock) == ("Thu", "12:45"):
                    live.set_price("JPM", 185)
                self.run("cron", "wake.yml", "schedule")
            if symbol:
                held = live.books.positions.get(symbol, 0)
                self.expect(f"{symbol} is held under a stop", 0 < held == live.books.covered(symbol))
            live.market.close_day(live.today())
            live.assert_books_agree()
        self.expect("JPM was sold, and only dips were bought", set(live.books.positions) == {"MSFT", "XOM"})
        self.expect("the roles saw its figures", "above_100d_pct" in str(self.models.calls))
        marks = [event["value"] for event in live.events("SetupChanged") if event["part"] == "strategy"]
        self.expect(
            "the ledger has its hash", marks[-1:] == [f"dip {sha256(strategies.DIP.encode()).hexdigest()[:12]}"]
        )
        self.expect("the week was reviewed, with a verdict", any(each["verdict"] for each in live.events("Reviewed")))
        self.expect(f"no alert was raised {live.alerts() or ''}", not live.alerts())

    def audit(self):
        click.echo("Over all runs")
        secrets = self.secrets | {"GITHUB_TOKEN": ACTIONS_TOKEN}
        processes = [process for run in self.runner.runs for process in run.processes]
        strays = {
            (" ".join(process["arguments"]), name)
            for process in processes
            for name, value in secrets.items()
            if value in json.dumps(process) and name not in self.allowed(process["arguments"])
        }
        self.expect(f"each of {len(processes)} processes saw only its own secrets {strays or ''}", not strays)
        guards = [each["env"] for each in processes if each["arguments"][-3:] == ["aggro", "--step", "guard"]]
        if self.keys["aggro"].keys() <= self.runner.secrets.keys():
            arrived = any(self.keys["aggro"].items() <= env.items() for env in guards)  # Not in every run.
            self.expect("a profile's keys arrive under their names", arrived)
        history = git(self.live.hub.path, "log", "--all", "-p", "--", "memory", "policy")
        said = history + json.dumps([self.github.issues, self.github.comments, self.telegram.texts])
        said += "".join(path.read_text() for path in self.runner.pages.rglob("*.*"))
        self.expect("no secret is in a commit, comment or page", not any(v in said for v in secrets.values()))
        self.expect(f"no other host was asked for {self.live.proxy.refused or ''}", not self.live.proxy.refused)

    def allowed(self, arguments):
        chat, data = {*self.telegram.env, "GITHUB_TOKEN"}, {*alpaca_names("cautious")[:2], "FINNHUB_API_KEY"}
        if arguments[0] == "site":
            return set()
        if arguments[0] == "workflow":
            steps = {"due": set(), "listen": chat, "evidence": data, "debate": {*self.models.env}, "reply": chat}
            steps |= {"trade": {*data, *alpaca_names("cautious"), "GITHUB_TOKEN"}, "publish": chat}
            return steps.get(arguments[2 if arguments[1] in ("ask", "portfolios") else 1], {"GITHUB_TOKEN"})
        if arguments[0] == "league":
            steps = {"gather": {*data, "GITHUB_TOKEN"}, "store": {"GITHUB_TOKEN"}}
            return steps.get(arguments[-1], {*self.models.env})
        if arguments[0] == "watchlist":
            steps = {"gather": {*data, "GITHUB_TOKEN"}, "debate": {*self.models.env}, "publish": chat}
            return steps.get(arguments[-1], {"GITHUB_TOKEN"})
        own = self.keys.get(arguments[arguments.index("--profile") + 1], {})
        broker = {*own, "ALPACA_EXPECTED_ACCOUNT_ID", "FINNHUB_API_KEY", "GITHUB_TOKEN"}
        steps = {"guard": broker, "propose": {*self.models.env}, "store": {"GITHUB_TOKEN"}, "execute": broker}
        steps["publish"] = {*self.telegram.env, "GITHUB_TOKEN"}
        return set().union(*steps.values()) if arguments[0] == "setup" else steps[arguments[-1]]


SCENARIOS = {"days": Rehearsal.days, "strategy-week": Rehearsal.strategy_week, "phone": phone_days}
WITHOUT_SET_UP = {
    "league-month": league_month,
    "portfolio-month": portfolio_month,
    "no-key": no_key_week,
    "sklearn-week": sklearn_week,
    "minutes": job_minutes,
}


@click.command(help=__doc__)
@click.argument("scenario", type=click.Choice([*SCENARIOS, *WITHOUT_SET_UP]), default="days")
@click.option("--free-tier", is_flag=True, help="Keep the default pace of Groq's free tier, and wait it out.")
def main(scenario, free_tier):
    folder = Path(mkdtemp(prefix="bullpen-rehearsal-"))
    click.echo(f"The desk, the remote and each run's log are in {folder}")
    with ExitStack() as stack:
        rehearsal = Rehearsal(
            folder,
            stack.enter_context(Proxy()),
            stack.enter_context(Models()),
            "yahoo" if scenario == "no-key" else "alpaca",
        )
        if scenario in WITHOUT_SET_UP:
            WITHOUT_SET_UP[scenario](rehearsal, free_tier)
        else:
            rehearsal.set_up(free_tier)
            SCENARIOS[scenario](rehearsal)
        rehearsal.audit()
    click.echo(f"{len(rehearsal.runner.runs)} runs. Expectations that failed: {rehearsal.failures}.")
    sys.exit(bool(rehearsal.failures))


if __name__ == "__main__":
    main(prog_name="scripts/rehearse")
