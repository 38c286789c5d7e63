"""A deadline for a whole call. A library's time-out is for each read, which a reply that drips in never reaches."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


def within(seconds: float, call: Callable[[], T]) -> T:
    """Raises TimeoutError, and leaves the call behind. An executor would wait for its thread when Python exits."""
    return in_background(call).result(seconds)


def in_background(call: Callable[[], T]) -> Future[T]:
    result: Future[T] = Future()

    def work() -> None:
        try:
            result.set_result(call())
        except Exception as error:
            result.set_exception(error)

    Thread(target=work, daemon=True).start()
    return result
