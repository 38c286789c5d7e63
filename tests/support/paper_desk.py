"""An ACTIVE desk on a small data folder, worked by commands at moments that a test chooses."""

from tests.support.cli import bullpen, events, new_desk
from tests.support.markets import one_stock


class PaperDesk:
    def __init__(self, folder, data=None, profile="cautious"):
        self.root, self.data = new_desk(folder / "desk"), data or one_stock(folder / "data")
        self.profile, self.home = profile, self.root / "memory" / profile

    def do(self, *arguments):
        return bullpen(*arguments, "--profile", self.profile, "--desk", self.root)

    def at(self, now, *arguments):
        return self.do(*arguments, "--data", self.data, "--now", now)

    def run(self, now, *arguments):
        return self.at(now, "run", *arguments, "--json").ok().json

    def events(self, kind):
        return events(self.root, self.profile, kind)

    def journal(self):
        return "".join(path.read_text(encoding="utf-8") for path in sorted(self.home.glob("journal/*.md")))

    def files(self):
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}
