import os
import time
from contextlib import nullcontext
from functools import partial

import pytest

from bot.adapters.cores import forked_listener, map_on_cores


def square(parent, marker, dies, number, advance):
    """The first process waits until another has taken an item."""
    if os.getpid() != parent:
        marker.touch()
        if dies:
            os._exit(1)
    while not marker.exists():
        time.sleep(0.01)
    advance()
    return number * number, os.getpid()


@pytest.mark.parametrize("forks", [False, pytest.param(True, marks=pytest.mark.skipif(os.name == "nt", reason="fork"))])
@pytest.mark.parametrize("dies", [False, True])
def test_every_item_is_done_in_order_even_if_a_worker_dies(tmp_path, monkeypatch, dies, forks):
    monkeypatch.setattr("bot.adapters.cores.can_fork", lambda: forks)
    work, ticks = partial(square, os.getpid(), tmp_path / "began", dies), []
    done = map_on_cores(work, range(6), 3, nullcontext(lambda: ticks.append(1)))
    assert ([value for value, _ in done], len(ticks)) == ([0, 1, 4, 9, 16, 25], 6)
    assert all(process == os.getpid() for _, process in done) is dies


def test_a_listener_gives_its_result_or_its_error(tmp_path):
    with forked_listener(sum) as listener:
        for number in range(5):
            listener.send(number)
        assert listener.finish() == 10
    with pytest.raises(FileNotFoundError), forked_listener(lambda _: (tmp_path / "no/folder").touch()) as listener:
        while True:
            listener.send(bytes(100_000))
