"""A worker runs `debate.study` on a task's evidence. Each symbol gets a process, so a stuck one can be killed."""

import gc
import logging
import os
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from threading import Event, Thread

from celery.signals import worker_ready
from msgspec.structs import replace
from pydantic import ValidationError
from redis import RedisError

from bot.adapters.llm.endpoint import Endpoint, find_endpoint
from bot.adapters.secrets import redact
from bot.core.calendar import Calendar
from bot.core.errors import BullpenError
from bot.core.evidence import Study
from bot.core.market import MARKETS
from bot.research.debate import study
from bot.research.engine import Engine
from bot.research.heuristic import Heuristic
from bot.research.model import ModelEngine
from bot.research.shared import is_whole
from bot.workers.board import Board
from bot.workers.calling import NO_REDIS, TURNED_AWAY, SharedCaller
from bot.workers.cooldown import Cooldown
from bot.workers.messages import BEAT_S, Header, Report, State, Task
from bot.workers.queue import STUDY, open_queue

log = logging.getLogger(__name__)

_BATCHES_KEPT = 4
# A study imports these on first use. Loaded before the fork, they cost their time and memory once.
_LAZY = ("jsonschema", "holidays.financial.ny_stock_exchange")


class Worker:
    """`trusted` holds the model servers that this host's own policy names. A task cannot send the key to any other."""

    def __init__(self, board: Board, trusted: Mapping[str, Endpoint]) -> None:
        self._board, self._trusted = board, trusted
        self._callers: dict[str, SharedCaller] = {}

    def handle(self, message: str) -> None:
        """Studies one task's symbol, in a process of its own. If no report comes, the run sends the task again."""
        try:
            self._answer(Header.model_validate_json(message), message)
        except ValidationError:
            log.warning("A message that is not one of Bullpen's tasks was dropped.")
        except RedisError as error:
            log.warning("A task was given up, as Redis failed: %s", redact(str(error)))

    def _answer(self, header: Header, message: str) -> None:
        if not self._board.is_open(header.sweep):
            return
        try:
            self._work(_read(message))
        except BullpenError as error:
            log.warning("%s was refused: %s", header.symbol, error)
            self._tell(header, "refused", warning=f"A worker refused its tasks: {error}")
        except RedisError:
            raise
        except Exception as error:
            self._tell(header, "crashed", warning=f"A worker's task crashed with {type(error).__name__}.")
            raise

    def _work(self, task: Task) -> None:
        assert task.settings.workers
        limits, dropped = task.settings.workers, Event()
        ends, cooldown = time.monotonic() + limits.time_limit_s, Cooldown(self._board, task, limits.cooldown_min)
        caller: SharedCaller | None = None

        def beat() -> None:
            self._tell(task, "working")
            cooldown.renew()
            if not self._board.is_open(task.sweep):
                dropped.set()
                if caller:
                    caller.stop("the run has stopped waiting")

        with beating(beat):
            caller = None if task.settings.provider == "heuristic" else self._caller(task, ends)
            engine: Engine = ModelEngine(caller, task.settings) if caller else Heuristic(task.settings.position_pct)
            made = cooldown.around(
                lambda: study(engine, task.dossier, task.settings, Calendar(MARKETS[task.market]), task.day),
                may_wait=lambda: time.monotonic() < ends and not dropped.is_set(),
            )
        # This worker's key was refused, but the run's own may be good, so the run takes the symbol over.
        if caller and caller.stopped.startswith(TURNED_AWAY):
            raise BullpenError(caller.stopped)
        if caller and caller.stopped == NO_REDIS:
            self._tell(task, "crashed", warning=f"On a worker, {NO_REDIS}.")
        elif time.monotonic() >= ends and not is_whole(made):
            self._tell(task, "late")
        elif not dropped.is_set():
            self._tell(task, "done", made, cooldown.warning)

    def _caller(self, task: Task, ends: float) -> SharedCaller:
        """Returns the batch's model caller, which is kept so that its connections and its meter are reused."""
        if task.sweep not in self._callers:
            if len(self._callers) == _BATCHES_KEPT:
                del self._callers[next(iter(self._callers))]
            self._callers[task.sweep] = SharedCaller(self._board, task, self._endpoint(task))
        self._callers[task.sweep].take_up(task, ends)
        return self._callers[task.sweep]

    def _endpoint(self, task: Task) -> Endpoint:
        own, settings = self._trusted.get(task.profile), task.settings
        if not own or (own.provider_name, own.base_url) != (settings.provider, settings.base_url):
            raise BullpenError(
                f"it has no key or no setting for {settings.provider} at {settings.base_url[:100]}. "
                "Give it the run's policy/ and the model's key, and restart it."
            )
        return replace(find_endpoint(own.provider_name, settings), headers=own.headers)

    def _tell(self, task: Header, state: State, made: Study | None = None, warning: str = "") -> None:
        warning = redact(warning)[:500]
        report = Report(version=1, symbol=task.symbol, attempt=task.attempt, state=state, study=made, warning=warning)
        self._board.report(task.sweep, report.model_dump_json())


def _read(message: str) -> Task:
    try:
        return Task.model_validate_json(message)
    except ValidationError:
        raise BullpenError("it cannot read them. Run the same version of Bullpen on every host.") from None


@contextmanager
def beating(beat: Callable[[], None]) -> Iterator[None]:
    """Calls `beat` at once and then every second, from a thread. Those who listen act on a missed beat."""
    done = Event()

    def loop() -> None:
        while not done.is_set():
            with suppress(RedisError):
                beat()
            done.wait(BEAT_S)

    thread = Thread(target=loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def serve(board: Board, trusted: Mapping[str, Endpoint], symbols: int, on_ready: Callable[[], None]) -> int:
    """Runs under Celery until it is told to stop. Returns Celery's exit code."""
    app, worker, name = open_queue(board.url), Worker(board, trusted), f"{os.getpid()}@{socket.gethostname()}"

    def study(message: str) -> None:
        worker.handle(message)

    app.task(name=STUDY)(study)
    for module in _LAZY:
        import_module(module)
    with ExitStack() as running:

        def ready(**_: object) -> None:
            running.enter_context(beating(lambda: board.check_in(name)))
            on_ready()

        worker_ready.connect(ready)
        # Without this, each forked process's garbage collector would copy the memory of the shared libraries.
        gc.freeze()
        alone = dict.fromkeys(("without_gossip", "without_mingle", "without_heartbeat"), True)
        pool = app.Worker(hostname=name, pool_cls="prefork", concurrency=symbols, quiet=True, **alone)
        pool.start()
    return int(pool.exitcode or 0)
