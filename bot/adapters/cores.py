"""Spreads work over the machine's cores."""

import os
import pickle
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from threading import Thread, active_count
from traceback import format_exc
from typing import IO, Generic, TypeVar, cast

from bot.core.errors import BullpenError

Item = TypeVar("Item")
Done = TypeVar("Done")
Advance = Callable[[], object]
Pipes = tuple[IO[bytes], IO[bytes]]  # To another process, and from it.
JOBS_WORTH_A_FORK = 200
PIPE_BYTES = 2**20


def count_cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def can_fork() -> bool:
    """Whether a fork is safe, and would have a core of its own."""
    return sys.platform == "linux" and active_count() == 1 and count_cores() > 1


def map_on_cores(
    work: Callable[[Item, Advance], Done],
    items: Sequence[Item],
    cores: int,
    progress: AbstractContextManager[Advance],
) -> list[Done]:
    """This process works too, and does what another fails to do. Wherever `work` advances, `progress` does here.

    The others are forks where that is safe, and otherwise fresh interpreters that are sent `work` pickled. Unlike
    multiprocessing, that needs no `__main__` guard in the caller's script, and works in a notebook.
    """
    waiting, done = deque(enumerate(items)), dict[int, Done]()

    def drain(run: Callable[[Item, Advance], Done]) -> None:
        while True:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            done[index] = run(item, advance)

    def feed(requests: IO[bytes], replies: IO[bytes]) -> None:
        def ask(item: Item, advance: Advance) -> Done:
            _send(requests, item)
            while (reply := pickle.load(replies)) is ...:
                advance()
            return cast(Done, reply)

        with suppress(OSError, ValueError, EOFError, pickle.UnpicklingError):
            requests.write(pickled)
            requests.flush()
            pickle.load(replies)  # It takes no item until it is ready, so that a short job does not wait for it.
            drain(ask)

    forks, count, threads = can_fork(), min(cores, len(items)) - 1, list[Thread]()
    pickled = pickle.dumps(work) if count > 0 and not forks else b""  # A fork has it already.
    with ExitStack() as stack:
        start = partial(_forked, partial(_serve, work)) if forks else _spawned
        others = [stack.enter_context(start()) for _ in range(count)]
        advance = stack.enter_context(progress)  # Only now, since a progress bar has a thread.
        for pipes in others:
            threads.append(thread := Thread(target=feed, args=pipes, daemon=True))
            thread.start()
        drain(work)
        for thread in threads if len(done) < len(items) else ():
            thread.join()
        waiting.extend((index, item) for index, item in enumerate(items) if index not in done)
        drain(work)
    for thread in threads:
        thread.join()
    return [done[index] for index in range(len(items))]


def do_on_cores(jobs: Sequence[Callable[[], Done]]) -> list[Done]:
    """For many short jobs that cannot be pickled. Where a fork is not safe, this process does them all."""

    def do(first: int, _: Advance) -> list[Done]:
        # Jobs are dealt like cards, since neighbours tend to be alike and each core should get as much work.
        return [job() for job in jobs[first::cores]]

    cores = min(count_cores(), len(jobs) // JOBS_WORTH_A_FORK + 1) if can_fork() else 1
    hands = map_on_cores(do, range(cores), cores, nullcontext(lambda: None))
    return [hands[index % cores][index // cores] for index in range(len(jobs))]


def _serve(work: Callable[[Item, Advance], Done], requests: IO[bytes], replies: IO[bytes]) -> None:
    _send(replies, None)
    while True:
        _send(replies, work(pickle.load(requests), partial(_send, replies, ...)))


def _send(pipe: IO[bytes], message: object) -> None:
    left = memoryview(pickle.dumps(message))
    while left:  # A signal can cut a write short.
        left = left[pipe.write(left) :]
    pipe.flush()


@contextmanager
def _spawned() -> Iterator[Pipes]:
    paths = [str(Path(__file__).parents[2]), *map(os.path.abspath, sys.path)]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"}
    pipe, command = subprocess.PIPE, [sys.executable, "-P", "-m", __name__]
    child = subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
    assert child.stdin and child.stdout
    try:
        yield child.stdin, child.stdout
    finally:
        child.kill()
        with suppress(OSError), child:  # That closes its pipes, and waits for it.
            pass


@contextmanager
def _forked(serve: Callable[[IO[bytes], IO[bytes]], object]) -> Iterator[Pipes]:
    """`serve` gets the other ends of the pipes."""
    import fcntl  # Windows has none.

    (heard, sent), (read, answered) = os.pipe(), os.pipe()
    for pipe in (sent, answered):
        with suppress(OSError):  # With room for many messages, neither side waits while the other is busy.
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    if not (child := os.fork()):
        try:
            os.close(sent)
            os.close(read)
            serve(os.fdopen(heard, "rb"), os.fdopen(answered, "wb"))
        finally:
            os._exit(0)
    os.close(heard)
    os.close(answered)
    with os.fdopen(sent, "wb", buffering=0) as requests, os.fdopen(read, "rb", PIPE_BYTES) as replies:
        try:
            yield requests, replies
        finally:
            with suppress(ProcessLookupError, ChildProcessError):  # The caller may have its children reaped for it.
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


class Listener(Generic[Item, Done]):
    """This process's end of `forked_listener`."""

    def __init__(self, messages: IO[bytes], replies: IO[bytes]) -> None:
        self._messages, self._replies = messages, replies

    def send(self, message: Item) -> None:
        try:
            _send(self._messages, message)
        except BrokenPipeError:
            self.finish()

    def finish(self, meanwhile: Callable[[], object] = lambda: None) -> Done:
        """Waits for the listener's result, or raises what it raised."""
        with suppress(BrokenPipeError):
            _send(self._messages, None)
        meanwhile()
        try:
            result: Done | Exception = pickle.load(self._replies)
        except (EOFError, pickle.UnpicklingError):
            raise BullpenError("The process that was writing the results was killed. Is memory short?") from None
        if isinstance(result, Exception):
            raise result
        return result


@contextmanager
def forked_listener(listen: Callable[[Iterator[Item]], Done]) -> Iterator[Listener[Item, Done]]:
    """Runs `listen` in a fork of this process, on the messages that it is sent. Ask `can_fork` first."""

    def serve(messages: IO[bytes], replies: IO[bytes]) -> None:
        try:
            result: object = listen(iter(partial(pickle.load, messages), None))
        except Exception as error:
            error.add_note(format_exc())  # A traceback is not pickled.
            result = error
        _send(replies, result)

    with _forked(serve) as pipes:
        yield Listener(*pipes)


if __name__ == "__main__":
    requests, replies, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr  # A print is not a reply.
    _serve(pickle.load(requests), requests, replies)
