"""What a command works with, whichever door it came by."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.adapters.files.listings import symbol_or_none
from bot.adapters.files.policy import profile_names
from bot.adapters.stores.folder import FolderStore
from bot.app.desks import usable_profile
from bot.core.control import Control, parse_control, with_line
from bot.core.errors import BadInput
from bot.core.notify import GitHub
from bot.core.paths import CONTROL_PATH
from bot.core.policy import Profile
from bot.core.ports import Store
from bot.ledger.book import Book
from bot.ledger.history import History
from bot.publish.commands import Command, Reply
from bot.publish.context import open_pull
from bot.publish.pull_requests import show
from bot.reports.markdown import escape

OWN_BRANCHES = "bullpen/"


@dataclass(frozen=True)
class CommandContext:
    """A command may write the switch's file, which the caller then commits. BadInput becomes the reply."""

    root: Path
    store: Store
    github: GitHub | None
    command: Command
    number: int | None = None  # The issue or pull request that it was written on. None on Telegram.
    on_pull: bool = False

    def control(self) -> Control:
        return parse_control(self.store.read(CONTROL_PATH))

    def add_line(self, line: str, without: Collection[int] = ()) -> None:
        self.store.write(CONTROL_PATH, with_line(self.store.read(CONTROL_PATH), line, without))

    def profiles(self) -> list[Profile]:
        """Those that the command names, or else all."""
        names = profile_names(self.root)[0]
        named = [name for name in names if name in map(str.lower, self.command.words)]
        return [usable_profile(self.root, name, self.store)[0] for name in named or names]

    def words(self) -> list[str]:
        """Without the names of profiles."""
        names = profile_names(self.root)[0]
        return [word for word in self.command.words if word.lower() not in names]

    def history(self, profile: Profile) -> History:
        return History(FolderStore(self.root), profile.name)

    def books(self) -> list[tuple[Profile, Book]]:
        profiles = self.profiles()
        try:
            return [(profile, self.history(profile).recent().book) for profile in profiles]
        except BadInput as error:
            other = "\nFor another profile, add its name to the command." if len(profiles) > 1 else ""
            raise BadInput(f"Nothing was done: a ledger cannot be read.\n{error}{other}") from None

    def symbol(self, known: Collection[str] = ()) -> str:
        """The word that is a known symbol, as in `/why did you sell cvx`, or else the first word."""
        found = [(word, symbol) for word in self.words() if (symbol := symbol_or_none(word))]
        if not found:
            raise BadInput(f"Name a symbol, as in `/{self.command.name} XOM`.")
        return max(found, key=lambda each: (each[1] in known, each[0].isupper() and len(each[0]) > 1))[1]

    def require_plain(self) -> None:
        if hedge := self.command.hedge:
            name = self.command.name
            raise BadInput(f"Nothing was done: `/{name}` acts now and in full, but your message says “{hedge}”.")

    def require_github(self) -> GitHub:
        if not self.github:
            raise BadInput(f"`/{self.command.name}` needs GitHub, and this run has no GITHUB_TOKEN.")
        return self.github

    def propose(self, name: str, path: str, content: str, title: str, lines: Sequence[str]) -> Reply:
        """Opens a pull request, or renews the open one. Nothing changes until it is merged."""
        github, branch = self.require_github(), OWN_BRANCHES + name
        commit, body = github.put_branch(branch, {path: content}, title), "\n\n".join(map(escape, lines))
        if (pull := github.pull_from(branch)) and pull.open:
            github.edit_pull(pull.number, title, body)
        else:
            pull = open_pull(github, branch, title, body)
        show(github, pull.number, f"This changes only `{path}`, as described above.", commit)
        how = "comment `/approve` there" if self.number else f"send `/approve {pull.number}`"
        return Reply([*lines, f"Nothing changes until you merge the pull request, or {how}."], pull.url)
