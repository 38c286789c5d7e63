"""The steps of the workflow that `/ask` starts. Each is a process of its own, with only the keys that it needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from bot.adapters.clocks import SystemClock
from bot.adapters.files.watchlist import load_watchlist_settings
from bot.adapters.secrets import redact, secret
from bot.adapters.stores.folder import read_file, replace_file
from bot.adapters.telegram import telegram_from
from bot.app.commands.comments import require_github
from bot.core.errors import BadInput, BullpenError
from bot.core.policy import YAHOO
from bot.publish.commands import Reply
from bot.reports.markdown import reply_markdown
from bot.reports.telegram import render_reply, split


class _Answer(msgspec.Struct):
    reply: Reply
    report: str = ""  # The whole debate, as Markdown.


def fetch_evidence(root: Path, symbol: str) -> None:
    from bot.app.ask import gather

    with _answering_on_failure(root, symbol):
        data = YAHOO if load_watchlist_settings(root).prices == YAHOO else None
        (evidence,), _ = gather([symbol], data=data, desk=root)
        replace_file(_file(root, "evidence"), evidence.model_dump_json().encode())


def debate(root: Path, symbol: str) -> None:
    from bot.app.ask import rule_on
    from bot.app.symbol_evidence import DatedDossier
    from bot.reports.opinion import DISCLAIMER

    with _answering_on_failure(root, symbol):
        evidence = DatedDossier.model_validate_json(read_file(_file(root, "evidence")) or b"")
        opinion = rule_on([evidence], desk=root).only()
        lines: list[str | tuple[str, str]] = [(opinion.title, opinion.failure), *opinion.reasons()]
        _save_answer(root, _Answer(Reply([*lines, *opinion.notes, DISCLAIMER]), opinion.markdown()))


def send_answer(root: Path, symbol: str, issue: str) -> None:
    """Posts the saved answer as a comment on the GitHub issue, or on Telegram if no issue is given."""
    content = read_file(_file(root, "answer"))
    cut_short = _Answer(Reply([f"There is no answer on {symbol}: the research stopped short. See the Ask workflow."]))
    answer = msgspec.json.decode(content, type=_Answer) if content else cut_short
    if issue.isdecimal():
        key = f"answer:{secret('GITHUB_RUN_ID') or symbol}"
        require_github().comment(int(issue), key, answer.report or reply_markdown(answer.reply.lines))
    elif telegram := telegram_from(SystemClock()):
        for message in split(render_reply(answer.reply.lines)):
            telegram.send(message)
    else:
        raise BadInput("There is nowhere to answer: name an issue, or set up Telegram.")


@contextmanager
def _answering_on_failure(root: Path, symbol: str) -> Iterator[None]:
    try:
        yield
    except BullpenError as error:
        _save_answer(root, _Answer(Reply([f"There is no answer on {symbol}. {error}"])))
        raise


def _save_answer(root: Path, answer: _Answer) -> None:
    """Saves the answer for the sending step. It is redacted now, since that step does not know this step's keys."""
    replace_file(_file(root, "answer"), redact(msgspec.json.encode(answer).decode()).encode())


def _file(root: Path, name: str) -> Path:
    return root / ".bullpen" / "ask" / f"{name}.json"
