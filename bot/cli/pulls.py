"""The check of a pull request. It reads the merge that GitHub has prepared, and runs nothing in it."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, field

from bot.adapters.files.policy import profile_names
from bot.adapters.stores.git_objects import Repository
from bot.cli.commit_files import files_of
from bot.cli.previews import STEERING_PATHS, compare
from bot.core.documents import read_document
from bot.core.errors import BadInput, Problem
from bot.core.evidence import Packet
from bot.core.money import plain
from bot.core.notify import ChangedFile, PullRequest
from bot.core.plan import Buy, Exit, Intent, Plan
from bot.publish.pull_requests import paper_of, trespasses
from bot.reports.markdown import escape
from bot.reports.preview import MAX_ROWS, render_preview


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


def check_pull(root: Path, pull: PullRequest, files: Sequence[ChangedFile], merge: str) -> Checked:
    repository = Repository(root)
    repository.run("fetch", "--quiet", "--no-tags", "--depth=2", "origin", merge)
    base, head = repository.resolve(f"{merge}^1"), repository.resolve(f"{merge}^2")
    checked, paths = Checked(head, problems=trespasses(pull, files)), list(repository.changes(base, merge))
    if checked.problems:
        return checked
    papers = [path for path in paths if (paper := paper_of(path)) and paper[1] != "proposals"]
    steering = [path for path in paths if path.startswith("policy/") or path in STEERING_PATHS]
    try:
        if steering:
            with files_of(repository, base, STEERING_PATHS) as old, files_of(repository, merge, STEERING_PATHS) as new:
                checked.sections.append(render_preview(compare(root, old, new)))
        if papers:
            with files_of(repository, merge, papers) as folder:
                checked.sections += [_paper(root, path, (folder / path).read_bytes()) for path in papers]
    except BadInput as error:
        checked.problems = error.problems
    previewed = [*papers, *(path for path in steering if path.endswith((".toml", ".csv", *STEERING_PATHS)))]
    checked.other_paths = [path for path in paths if path not in previewed]
    return checked


def _paper(root: Path, path: str, content: bytes) -> str:
    _, profile, folder, _ = path.split("/")
    paper = read_document(Plan, content, path) if folder == "plans" else read_document(Packet, content, path)
    if profile not in profile_names(root)[0] or path != f"memory/{paper.profile}/{folder}/{paper.id}.json":
        cause = "its place is not that of its profile and id on this desk"
        raise BadInput(Problem(path, 0, cause, "Hand it in with `bullpen plan submit`."))
    if isinstance(paper, Packet):
        return _listed(f"Packet {paper.id} of {escape(profile)}", [study.symbol for study in paper.studies])
    return _listed(f"Plan {paper.id} of {escape(profile)}", list(map(_intent, paper.intents)))


def _intent(intent: Intent) -> str:
    if isinstance(intent, Buy):
        levels = f"at up to ${intent.max_price}, exit level ${intent.exit_level}, target ${intent.target}"
        return f"Buy {plain(intent.qty)} {intent.symbol} {levels}. {intent.thesis}"
    return f"Sell {'all' if isinstance(intent, Exit) else plain(intent.qty)} {intent.symbol}. {intent.reason}"


def _listed(heading: str, texts: list[str]) -> str:
    more = [f"- …and {len(texts) - MAX_ROWS} more."] if len(texts) > MAX_ROWS else []
    return "\n".join([f"### {heading}", "", *(f"- {escape(text[:600])}" for text in texts[:MAX_ROWS]), *more])
