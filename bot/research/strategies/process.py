"""Runs the owner's file in a process of its own, with no secret in its environment and a time limit.

This keeps a mistake from harming a run. It is no sandbox: the process can read whatever its user can.
"""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from bot.core.errors import Problem, StrategyFailed
from bot.research.strategies.calls import Calls
from bot.research.strategies.views import BookView, MarketView

# What Python itself may need in order to start.
PASSED_ON = ("PATH", "LD_LIBRARY_PATH", "SYSTEMROOT")
# The process times itself, so that it can name the line. It is killed this much later if that fails.
GRACE_S = 10


class ChildRequest(msgspec.Struct, frozen=True):
    file: str
    source: bytes
    limit_s: float
    market: MarketView
    book: BookView | None  # With a book, `weights` is asked for, and otherwise `scores`.
    figures_for: tuple[str, ...] | None  # Besides the symbols in the answer. None asks for no figures.


class ChildReply(msgspec.Struct):
    answer: dict[str, float] | None = None
    figures: dict[str, dict[str, float]] = {}
    failures: dict[str, Problem] = {}  # Of `figures`, which count only if that symbol is researched.
    failure: Problem | None = None


def ask(request: ChildRequest) -> ChildReply:
    """Raises StrategyFailed."""
    env = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
    env["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[3]), *filter(os.path.isabs, sys.path)])
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        Path(folder, "request").write_bytes(pickle.dumps(request, pickle.HIGHEST_PROTOCOL))
        command, quiet = [sys.executable, "-m", __name__], subprocess.DEVNULL
        with subprocess.Popen(
            command, cwd=folder, env=env, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
        ) as child:
            try:
                cause = f"its process ended with code {child.wait(request.limit_s + GRACE_S)} and gave no answer"
            except subprocess.TimeoutExpired:
                cause = f"it was still running after {request.limit_s:g} s"
            finally:
                with suppress(OSError, AttributeError):  # The group holds whatever the strategy started.
                    os.killpg(child.pid, signal.SIGKILL)
                child.kill()
        try:
            reply = msgspec.json.decode(Path(folder, "reply").read_bytes(), type=ChildReply)
        except (OSError, msgspec.DecodeError):
            reply = ChildReply(failure=Problem(request.file, 0, cause))
    if reply.failure:
        raise StrategyFailed(reply.failure)
    return reply


def _answer(request: ChildRequest) -> ChildReply:
    market, reply = request.market, ChildReply()
    for array in (market.dates, market.open, market.high, market.low, market.close, market.volume):
        array.flags.writeable = False
    try:
        calls = Calls(request.file, compile(request.source, request.file, "exec", dont_inherit=True), request.limit_s)
        reply.answer = calls.weights(market, request.book) if request.book else calls.scores(market)
    except StrategyFailed as error:
        return ChildReply(failure=error.problems[0])
    for symbol in () if request.figures_for is None else {*(reply.answer or ()), *request.figures_for}:
        try:
            reply.figures[symbol] = calls.figures(market, symbol)
        except StrategyFailed as error:
            if not isinstance(error.__cause__, Exception | None):  # It hung or quit, and would again.
                return ChildReply(failure=error.problems[0])
            reply.failures[symbol] = error.problems[0]
    return reply


if __name__ == "__main__":
    reply_path = Path("reply").absolute()
    reply_path.write_bytes(msgspec.json.encode(_answer(pickle.loads(Path("request").read_bytes()))))
    os._exit(0)  # Python would wait for any thread that the strategy left running.
