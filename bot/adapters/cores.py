"""Spreads work over the machine's cores."""

import os
import pickle
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Thread, active_count
from traceback import format_exc
from typing import BinaryIO, Generic, TypeVar

from bot.core.errors import BullpenError

Item = TypeVar("Item")
Done = TypeVar("Done")


def count_cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_on_cores(
    work: Callable[[Item], Done], items: Sequence[Item], cores: int, on_done: Callable[[], object]
) -> list[Done]:
    """`work` is pickled once for each other process, and this one works too. What another fails to do is done here.

    The others are fresh interpreters. Unlike multiprocessing, that needs no `__main__` guard in the caller's script,
    and is the same in a notebook and on every platform.
    """
    waiting, done = deque(enumerate(items)), dict[int, Done]()

    def drain(run: Callable[[Item], Done]) -> None:
        while True:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            done[index] = run(item)
            on_done()

    def feed(child: "subprocess.Popen[bytes]", pickled: bytes) -> None:
        assert child.stdin and child.stdout
        requests, replies = child.stdin, child.stdout

        def ask(item: Item) -> Done:
            pickle.dump(item, requests)
            requests.flush()
            reply: Done = pickle.load(replies)
            return reply

        with suppress(OSError, EOFError, pickle.UnpicklingError), requests, replies:
            requests.write(pickled)
            requests.flush()
            pickle.load(replies)  # It takes no item until it is ready, so that a short job does not wait for it.
            drain(ask)

    others = min(cores, len(items)) - 1
    pickled = pickle.dumps(work) if others > 0 else b""
    with ExitStack() as stack:
        threads = []
        for _ in range(others):
            child = _start_worker()
            threads.append(thread := Thread(target=feed, args=(child, pickled), daemon=True))
            thread.start()
            for step in (thread.join, child.wait, child.kill):  # They run in reverse.
                stack.callback(step)
        drain(work)
        if len(done) < len(items):
            for thread in threads:
                thread.join()
    waiting.extend((index, item) for index, item in enumerate(items) if index not in done)
    drain(work)
    return [done[index] for index in range(len(items))]


def _start_worker() -> "subprocess.Popen[bytes]":
    paths = [str(Path(__file__).parents[2]), *map(os.path.abspath, sys.path)]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"}
    pipe, command = subprocess.PIPE, [sys.executable, "-P", "-m", __name__]
    return subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)


def _serve() -> None:
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr  # A print must not be taken for a reply.
    work, reply = pickle.load(requests), None
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        try:
            item = pickle.load(requests)
        except EOFError:
            os._exit(0)  # At once, since freeing what it holds would only keep the caller waiting.
        reply = work(item)


def can_fork() -> bool:
    """Whether a fork is safe, and would have a core of its own."""
    return sys.platform == "linux" and active_count() == 1 and count_cores() > 1


class Listener(Generic[Item, Done]):
    """This process's end of `forked_listener`."""

    def __init__(self, messages: BinaryIO, replies: BinaryIO) -> None:
        self._messages, self._replies = messages, replies

    def send(self, message: Item) -> None:
        try:
            self._write(message)
        except BrokenPipeError:
            self.finish()

    def _write(self, message: Item | None) -> None:
        left = memoryview(pickle.dumps(message))
        while left:  # A signal can cut a write short.
            left = left[self._messages.write(left) :]

    def finish(self, meanwhile: Callable[[], object] = lambda: None) -> Done:
        """Waits for the listener's result, or raises what it raised."""
        with suppress(BrokenPipeError):
            self._write(None)
        meanwhile()
        if not (reply := self._replies.read()):
            raise BullpenError("The process that was writing the results was killed. Is memory short?")
        result: Done | Exception = pickle.loads(reply)
        if isinstance(result, Exception):
            raise result
        return result


@contextmanager
def forked_listener(listen: Callable[[Iterator[Item]], Done]) -> Iterator[Listener[Item, Done]]:
    """Runs `listen` in a fork of this process, on the messages that it is sent. Ask `can_fork` first."""
    import fcntl  # Windows has none.

    (heard, sent), (read, answered) = os.pipe(), os.pipe()
    with suppress(OSError):  # With room for many messages, the sender does not wait while the listener is busy.
        fcntl.fcntl(sent, fcntl.F_SETPIPE_SZ, 2**20)
    if not (child := os.fork()):
        try:
            os.close(sent)
            with os.fdopen(heard, "rb") as messages, os.fdopen(answered, "wb") as replies:
                try:
                    result: object = listen(iter(partial(pickle.load, messages), None))
                except Exception as error:
                    error.add_note(format_exc())  # A traceback is not pickled.
                    result = error
                pickle.dump(result, replies)
        finally:
            os._exit(0)
    os.close(heard)
    os.close(answered)
    try:
        with os.fdopen(sent, "wb", buffering=0) as messages, os.fdopen(read, "rb") as replies:
            yield Listener(messages, replies)
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


if __name__ == "__main__":
    _serve()
