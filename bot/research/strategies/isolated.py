"""Both ends of a question to a strategy that runs in a process of its own."""

import pickle
from contextlib import suppress

import msgspec

from bot.core.errors import Problem, StrategyFailed, Unavailable
from bot.core.ports import CallIsolated
from bot.research.strategies.file_calls import FileCalls
from bot.research.strategies.views import BookView, Fact, MarketView, NotGathered

# The strategy's process enforces its own time limit, so that it can name the line. If that fails, it is killed this
# much later.
GRACE_S = 10


class ChildRequest(msgspec.Struct, frozen=True):
    file: str
    source: bytes
    history: int
    limit_s: float
    market: MarketView
    book: BookView | None  # With a book, `weights` is asked for, and otherwise `scores`.
    state: str
    # Symbols to get figures for, besides those in the answer. None asks for no figures.
    figures_for: tuple[str, ...] | None


class ChildReply(msgspec.Struct):
    answer: dict[str, float] | None = None
    state: str = ""
    figures: dict[str, dict[str, float]] = {}
    failures: dict[str, Problem] = {}  # Errors in `figures`, by symbol. One matters only if that symbol is researched.
    failure: Problem | None = None
    lacked: Fact | None = None  # A fact that the strategy asked for, and that the parent has yet to fetch.


def ask(request: ChildRequest, call: CallIsolated) -> ChildReply:
    """Asks the strategy in a process of its own. Raises StrategyFailed."""
    try:
        while (reply := _ask_once(request, call)).lacked:
            request.market.facts.gather(reply.lacked)
    except Unavailable as error:
        raise StrategyFailed(Problem(request.file, 0, str(error))) from None
    if reply.failure:
        raise StrategyFailed(reply.failure)
    return reply


def _ask_once(request: ChildRequest, call: CallIsolated) -> ChildReply:
    # The limit is doubled, since running the file's top level has a limit of its own.
    limit_s = 2 * request.limit_s + GRACE_S
    content = call(_serve, pickle.dumps(request, pickle.HIGHEST_PROTOCOL), limit_s)
    return msgspec.json.decode(content, type=ChildReply)


def _answer(request: ChildRequest) -> ChildReply:
    market, reply = request.market, ChildReply()
    for array in (market.dates, market.open, market.high, market.low, market.close, market.volume):
        array.flags.writeable = False
    try:
        calls = FileCalls(request.file, request.source, request.history, request.limit_s)
        reply.answer, reply.state, market = calls.decide(market, request.book, request.state)
    except StrategyFailed as error:
        return ChildReply(failure=error.problems[0])
    for symbol in () if request.figures_for is None else {*(reply.answer or ()), *request.figures_for}:
        try:
            reply.figures[symbol] = calls.figures(market, symbol)
        except StrategyFailed as error:
            # The strategy hung or exited, and would do so again for the next symbol.
            if not isinstance(error.__cause__, Exception | None):
                return ChildReply(failure=error.problems[0])
            reply.failures[symbol] = error.problems[0]
    return reply


def _serve(request: bytes) -> bytes:
    asked, reply = pickle.loads(request), None
    with suppress(NotGathered):
        reply = _answer(asked)
    # A strategy may have caught the exception, so its answer counts only if nothing was lacking.
    lacked = asked.market.facts.lacked
    return msgspec.json.encode(ChildReply(lacked=lacked) if lacked else reply)
