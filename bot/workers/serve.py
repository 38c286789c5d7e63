"""Runs a worker under Celery, with one process for each symbol in hand, so that a stuck one can be killed."""

import gc
import os
import socket
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from importlib import import_module

from celery.signals import worker_ready

from bot.adapters.llm.endpoint import Endpoint
from bot.workers.board import Board
from bot.workers.queue import STUDY, open_queue
from bot.workers.worker import Worker, beating

# A study imports these on first use. Loaded before the fork, they cost their time and memory once.
_LAZY = ("jsonschema", "holidays.financial.ny_stock_exchange")


def serve(board: Board, trusted: Mapping[str, Endpoint], symbols: int, on_ready: Callable[[], None]) -> int:
    """Until it is told to stop. Returns Celery's exit code."""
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
        gc.freeze()  # Or each process's collector would copy the libraries that they share.
        alone = dict.fromkeys(("without_gossip", "without_mingle", "without_heartbeat"), True)
        pool = app.Worker(hostname=name, pool_cls="prefork", concurrency=symbols, quiet=True, **alone)
        pool.start()
    return int(pool.exitcode or 0)
