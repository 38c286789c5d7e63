"""A deadline for a whole call. HTTP libraries time out each read, so a slowly streamed reply never times out."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


def within(seconds: float, call: Callable[[], T]) -> T:
    """Raises TimeoutError after `seconds`. The call's daemon thread is abandoned, and cannot delay Python's exit."""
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
