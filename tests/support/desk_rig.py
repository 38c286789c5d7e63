"""What a test does to a desk as its owner, whichever broker it trades on. Times are New York's."""

import json
from datetime import date

from bot.core.evidence import Packet, digest
from tests.support import cli
from tests.support.alpaca_market import DAY, day_of, new_york
from tests.support.git import git, write_files

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


class DeskRig:
    """A subclass sets `owner`, `hub` and `moment`, and gives `trade`, which runs a command that needs prices."""

    def now(self):
        return self.moment

    def today(self):
        return day_of(self.now())

    def at(self, when):
        """Moves on to "12:30" today, the next "Wed 12:30", or "2026-05-26 12:30". Time never goes back."""
        *day, clock = when.split()
        if not day:
            day = self.today()
        elif day[0] in WEEKDAYS:
            day = self.today() + (WEEKDAYS.index(day[0]) - self.today().weekday()) % 7 * DAY
        else:
            day = date.fromisoformat(day[0])
        self.moment = max(self.moment, new_york(day, *map(int, clock.split(":"))))
        return self

    def edit(self, files):
        """The owner changes main. `files` maps a path to its text."""
        if self.hub:
            self.hub.push(files)
        else:
            write_files(self.owner, files)

    def replace(self, path, old, new):
        assert old in self.read(path)
        self.edit({path: self.read(path).replace(old, new)})

    def hand_over(self, symbol="ALL", profile="cautious"):
        """Adds a MANAGE line, so that the desk protects and sells what the owner bought."""
        self.edit({"memory/control.md": self.read("memory/control.md") + f"MANAGE: {profile} {symbol}\n"})

    def control(self, *lines):
        self.edit({"memory/control.md": "\n".join(lines) + "\n"})

    def read(self, path):
        return (self.main() / path).read_text()

    def main(self):
        """A folder that holds main as it is now."""
        if self.hub:
            git(self.owner, "pull", "-q", "--ff-only")
        return self.owner

    def fresh_clone(self):
        self.clone = self.hub.clone() if self.hub else self.owner
        return self.clone

    def events(self, kind=None, profile="cautious"):
        return cli.events(self.main(), profile, kind)

    def alerts(self, profile="cautious"):
        """The codes of every alert that was ever raised."""
        return [event["code"] for event in self.events("AlertRaised", profile)]

    def plan(self, profile="cautious"):
        """The path and content of today's latest plan."""
        path = self._todays("plans", profile)[-1]
        return str(path.relative_to(self.owner)), json.loads(path.read_text())

    def plan_sales(self, *intents, profile="cautious"):
        """Puts a plan of trims and exits on main, as today's next."""
        number = len(self._todays("packets", profile)) + 1
        intents = [{"reason": "The owner wants less of it."} | intent for intent in intents]
        self._put_plan(f"{self.today()}-{number}", "0" * 64, intents, profile)

    def plan_buy(self, symbol, qty, max_price, profile="cautious"):
        """Has the symbol researched, and puts a plan on main that buys it, even if it is held."""
        self.trade("propose", "--profile", profile, "--symbols", symbol).ok()
        packet = Packet.model_validate_json(self._todays("packets", profile)[-1].read_text())
        view = packet.study(symbol).assessment.model_dump(mode="json")
        intent = {"action": "buy", "symbol": symbol, "qty": qty, "max_price": max_price, "exit_level": 1, "target": 999}
        intent |= {name: view[name] for name in ("confidence", "thesis", "invalidation", "review_date")}
        self._put_plan(packet.id, digest(packet), [intent], profile)

    def journal(self, profile="cautious"):
        return self.read(f"memory/{profile}/journal/{self.today():%Y-%m}.md")

    def _todays(self, folder, profile):
        return sorted((self.main() / "memory" / profile / folder).glob(f"{self.today()}-*.json"))

    def _put_plan(self, plan_id, packet_sha256, intents, profile):
        plan = {"version": 1, "id": plan_id, "profile": profile, "day": str(self.today()), "engine": "outside"}
        plan |= {"packet_sha256": packet_sha256, "intents": intents}
        self.edit({f"memory/{profile}/plans/{plan_id}.json": json.dumps(plan)})


class RecordedDesk(DeskRig):
    """A plain folder that trades a data folder on the local broker."""

    hub = None

    def __init__(self, folder, data, day):
        self.owner, self.data, self.moment = cli.new_desk(folder / "desk"), data, new_york(day, 7)

    def where(self):
        return "--desk", self.owner, "--data", self.data, "--now", self.moment.isoformat()

    def trade(self, *arguments):
        return cli.bullpen(*arguments, *self.where())

    def run(self, when):
        return self.at(when).trade("run", "--profile", "cautious", "--json")

    def books(self):
        """The local broker's own file."""
        return json.loads(self.read("memory/cautious/broker.json"))
