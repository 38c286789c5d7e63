"""Both ends of a question to a strategy that runs in a process of its own."""

import pickle

import msgspec

from bot.core.errors import Problem, StrategyFailed, Unavailable
from bot.core.ports import CallIsolated
from bot.research.strategies.calls import Calls
from bot.research.strategies.views import BookView, MarketView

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


def ask(request: ChildRequest, call: CallIsolated) -> ChildReply:
    """Raises StrategyFailed."""
    try:
        content = call(_serve, pickle.dumps(request, pickle.HIGHEST_PROTOCOL), request.limit_s + GRACE_S)
    except Unavailable as error:
        raise StrategyFailed(Problem(request.file, 0, str(error))) from None
    reply = msgspec.json.decode(content, type=ChildReply)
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


def _serve(request: bytes) -> bytes:
    return msgspec.json.encode(_answer(pickle.loads(request)))
