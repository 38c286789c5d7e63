"""Checks a pull request or the owner's uncommitted edits. Files are read as data, and nothing in them is run."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from msgspec import Struct, field

from bot.adapters.actions import add_to_summary, read_event
from bot.adapters.clocks import SystemClock
from bot.adapters.files.policy import check_desk, profile_names
from bot.adapters.files.series import DESKS_SERIES
from bot.adapters.packages import REQUIREMENTS
from bot.adapters.stores.folder import FolderStore
from bot.adapters.stores.git_objects import Repository
from bot.app.league.files import league_changes
from bot.app.policy import policy_problems
from bot.app.profiles import find_profile, require_desk
from bot.app.strategies import package_changes, strategy_changes
from bot.core.documents import read_document
from bot.core.errors import BadInput, Problem
from bot.core.evidence import Packet
from bot.core.grounding import readable_intent
from bot.core.league import ENTRY_PATH
from bot.core.money import plain
from bot.core.notify import ChangedFile, GitHub, PullRequest
from bot.core.paths import CONTROL_PATH, profile_path
from bot.core.plan import Buy, Intent, Plan
from bot.core.switch import written_control
from bot.core.text import shorten
from bot.ledger.history import History
from bot.publish.policy_changes import control_changes, policy_changes, rejudge
from bot.publish.pull_requests import KEY, forbidden_changes, show, submitted_file
from bot.reports.comments import intent_reason, intent_words, plan_lines
from bot.reports.exits import SaleLevel, exit_words, planned_levels
from bot.reports.markdown import escape
from bot.reports.preview import MAX_ROWS, Change, Preview, render_preview

OWNER_PATHS = ("policy", CONTROL_PATH)
MAX_FILES, MAX_BYTES = 200, 20_000_000


class Checked(Struct):
    commit: str
    sections: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    other_paths: list[str] = field(default_factory=list)

    def markdown(self) -> str:
        if self.problems:
            return _listed("❌ This cannot be merged as it is", list(map(str, self.problems)))
        others = [_listed("⚠️ Not previewed: read these yourself", self.other_paths)] if self.other_paths else []
        return "\n\n".join([*self.sections, *others])


class _PullEvent(Struct):
    number: int


def check_event_pull(root: Path, github: GitHub) -> Checked:
    """Checks the pull request of the workflow's event, and keeps one comment on it up to date."""
    number = read_event(_PullEvent).number
    request = github.pull(number)
    checked = check_pull(root, request, github.pull_files(number), os.environ["GITHUB_SHA"])
    add_to_summary(text := checked.markdown())
    # The token of a pull request from a fork or from Dependabot is read-only, so it cannot comment.
    may_write = not request.from_fork and request.author != "dependabot[bot]"
    if may_write and (checked.sections or checked.problems or github.own_comment(number, KEY)):
        show(github, number, text, None if checked.problems else checked.commit)
    return checked


def check_pull(root: Path, pull: PullRequest, files: Sequence[ChangedFile], merge: str) -> Checked:
    repository = Repository(root)
    repository.run("fetch", "--quiet", "--no-tags", "--depth=2", "origin", merge)
    base, head = repository.resolve(f"{merge}^1"), repository.resolve(f"{merge}^2")
    checked, paths = Checked(head, problems=forbidden_changes(pull, files)), list(repository.changes(base, merge))
    if checked.problems:
        return checked
    documents = [path for path in paths if (found := submitted_file(path)) and found[1] != "proposals"]
    documents += filter(ENTRY_PATH.fullmatch, paths)
    edited = [path for path in paths if path.startswith("policy/") or path in OWNER_PATHS]
    try:
        if edited:
            with files_of(repository, base, OWNER_PATHS) as old, files_of(repository, merge, OWNER_PATHS) as new:
                checked.sections.append(render_preview(compare(root, old, new)))
        if documents:
            with files_of(repository, merge, documents) as folder:
                checked.sections += [_document(root, path, (folder / path).read_bytes()) for path in documents]
    except BadInput as error:
        checked.problems = error.problems
    previewed = [*documents, *(path for path in edited if path.endswith((".toml", ".csv", REQUIREMENTS, *OWNER_PATHS)))]
    checked.other_paths = [path for path in paths if path not in previewed or path.startswith(f"{DESKS_SERIES}/")]
    return checked


def _document(root: Path, path: str, content: bytes) -> str:
    if ENTRY_PATH.fullmatch(path):
        return _league_entry(root, path, content)
    _, profile, folder, _ = path.split("/")
    document = read_document(Plan, content, path) if folder == "plans" else read_document(Packet, content, path)
    if profile not in profile_names(root)[0] or path != f"{profile_path(document.profile)}/{folder}/{document.id}.json":
        cause = "its place is not that of its profile and id on this desk"
        raise BadInput(Problem(path, 0, cause, "Hand it in with `bullpen plan submit`."))
    if isinstance(document, Packet):
        return _listed(f"Packet {document.id} of {escape(profile)}", [study.symbol for study in document.studies])
    limits = find_profile(root, profile, agents_file=False).limits
    book = History(FolderStore(root), profile).recent().book
    sales = planned_levels(document, limits, book)
    intents = [readable_intent(intent, None) for intent in document.intents]
    lines = plan_lines(document, book) if document.claims_strategy else [_intent(each, sales) for each in intents]
    return _listed(f"Plan {document.id} of {escape(profile)}", lines)


def _league_entry(root: Path, path: str, content: bytes) -> str:
    from bot.app.league.outside import checked_entry

    entry = checked_entry(root, path, content)
    best = ", ".join(sorted(entry.scores, key=entry.scores.__getitem__, reverse=True)[:5])
    lines = [
        f"It scores {len(entry.scores)} stocks, the best being {best}.",
        "It counts if merged before the round is committed. A new entrant raises the bar for all.",
    ]
    return _listed(f"League entry of {escape(entry.entrant)} for the round of {entry.day}", lines)


def _intent(intent: Intent, sales: dict[str, SaleLevel]) -> str:
    if isinstance(intent, Buy):
        exits = f"It would be sold: {exit_words(sales[intent.symbol], intent.target)}"
        return f"Buy {plain(intent.qty)} {intent.symbol} at up to ${intent.max_price}. {exits} {intent.thesis}"
    return f"{intent_words(intent)}. {intent_reason(intent)}"


def _listed(heading: str, texts: list[str]) -> str:
    more = [f"- …and {len(texts) - MAX_ROWS} more."] if len(texts) > MAX_ROWS else []
    return "\n".join([f"### {heading}", "", *(f"- {escape(shorten(text, 600))}" for text in texts[:MAX_ROWS]), *more])


def preview_edits(root: Path, against: str) -> Preview:
    """Previews how the policy and the switch in the work tree differ from those in the commit `against`."""
    require_desk(root)
    repository = Repository(root) if (root / ".git").exists() else None
    if not repository or against.startswith("-") or not (commit := repository.resolve(f"{against}^{{commit}}")):
        raise BadInput(f"{root.resolve()} has no commit {against!r} to compare with. Commit the desk first.")
    with files_of(repository, commit, OWNER_PATHS) as before:
        return compare(root, before, root)


def compare(root: Path, before: Path, after: Path) -> Preview:
    """Lists the policy's changes, and re-judges the past buys of `root`. Raises BadInput if `after` has mistakes."""
    (old, _), (new, problems) = check_desk(before), policy_problems(after)
    if problems or new is None:
        raise BadInput(problems)
    changes = list(control_changes(*(written_control(FolderStore(each)) for each in (before, after))))
    changes += strategy_changes(before, after, new)
    changes += package_changes(before, after)
    changes += league_changes(before, after)
    if old is None:
        mends = Change("other", "The present policy has mistakes, which this mends. There is nothing to compare.")
        return Preview([*changes, mends], 0, [])
    now = SystemClock().now()
    changes += policy_changes(old, new, now)
    return Preview(changes, *rejudge(FolderStore(root), old, new, now.date()))


@contextmanager
def files_of(repository: Repository, commit: str, paths: Collection[str]) -> Iterator[Path]:
    """Yields a temporary folder with the commit's files under `paths`. Links and oversized files are refused."""
    listing = repository.text("ls-tree", "-r", "-l", "-z", commit, "--", *paths).split("\0")[:-1]
    if len(listing) > MAX_FILES:
        raise BadInput(Problem("policy", 0, f"there are over {MAX_FILES} files", "Remove what is not needed."))
    with TemporaryDirectory() as folder:
        for line in listing:
            header, _, path = line.partition("\t")
            mode, _, blob, size = header.split()
            if not mode.startswith("100") or ".." in PurePosixPath(path).parts:
                raise BadInput(Problem(path, 0, "this is not a plain file", "Commit the file itself, not a link."))
            if int(size) > MAX_BYTES:
                raise BadInput(Problem(path, 0, f"the file is over {MAX_BYTES:,} bytes", "Remove what is not needed."))
            target = Path(folder, path)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(repository.run("cat-file", "blob", blob))
        yield Path(folder)
