"""The context in which an owner's command runs, whether it came from GitHub or from Telegram."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.adapters.files.listings import symbol_or_none
from bot.adapters.files.policy import profile_names
from bot.adapters.stores.folder import FolderStore
from bot.app.desks import usable_profile
from bot.core.control import Control, parse_control
from bot.core.errors import BadInput
from bot.core.notify import GitHub
from bot.core.paths import CONTROL_PATH
from bot.core.policy import Profile
from bot.core.ports import Store
from bot.ledger.book import Book
from bot.ledger.history import History
from bot.publish.commands import Command, Reply
from bot.publish.proposals import propose

FUND_WORDS = ("fund", "etf")


@dataclass(frozen=True)
class CommandContext:
    """A command may write control.md or the watch list, and the caller commits. A BadInput becomes the reply."""

    root: Path
    store: Store
    github: GitHub | None
    command: Command
    number: int | None = None  # The issue or pull request that the command is a comment on. None on Telegram.
    on_pull: bool = False
    later: Sequence[Command] = ()  # The commands that wait behind this one on Telegram.

    def control(self) -> Control:
        return parse_control(self.store.read(CONTROL_PATH))

    def named_profiles(self) -> list[str]:
        words = {word.lower() for word in (*self.command.words, *self.command.exact_words)}
        return [name for name in profile_names(self.root)[0] if name in words]

    def profiles(self) -> list[Profile]:
        """The profiles that the command names, or all profiles if it names none."""
        names = self.named_profiles() or profile_names(self.root)[0]
        return [usable_profile(self.root, name, self.store)[0] for name in names]

    def words(self) -> list[str]:
        """The command's words, without any that name a profile."""
        names = self.named_profiles()
        return [word for word in self.command.words if word.lower() not in names]

    def only_word(self, pattern: str, form: str, *, takes_profile: bool = True) -> str:
        """The command's one argument, or "". Raises BadInput for any other word but "now" and a profile's name."""
        known = ["now", *self.named_profiles()[: int(takes_profile)]]
        words = [word for word in self.command.exact_words if word.lower() not in known]
        found = words.pop(0) if words and re.fullmatch(pattern, words[0], re.IGNORECASE | re.ASCII) else ""
        if words:
            raise self.command.not_understood(words, form)
        return found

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
        """The symbol that the command is about. It prefers one in `known`, then one in capitals, then the first."""
        found = [(word, symbol) for word in self.words() if (symbol := symbol_or_none(word))]
        if not found:
            raise BadInput(f"Name a symbol, as in `/{self.command.name} XOM`.")
        found = [each for each in found if each[0].lower() not in FUND_WORDS] or found
        return max(found, key=lambda each: (each[1] in known, each[0].isupper() and len(each[0]) > 1))[1]

    def require_github(self) -> GitHub:
        if not self.github:
            raise BadInput(f"`/{self.command.name}` needs GitHub, and this run has no GITHUB_TOKEN.")
        return self.github

    def propose(self, name: str, path: str, content: str, title: str, lines: Sequence[str]) -> Reply:
        pull = propose(self.require_github(), name, path, content, title, lines, self.command.at)
        how = "comment `/approve` there" if self.number else f"send `/approve {pull.number}`"
        return Reply([*lines, f"Nothing changes until you merge the pull request, or {how}."], pull.url)
