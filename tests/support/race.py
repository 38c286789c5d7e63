"""Real `bullpen run` processes, each in its own clone, contend for one stand-in Alpaca account."""

import signal
import threading
import time
from dataclasses import dataclass
from datetime import timedelta

from bot.adapters.files.policy import LEASE_REFS
from bot.adapters.stores.git_objects import GitFailed, Repository
from bot.adapters.stores.git_remote import Remote
from bot.adapters.stores.lease import LEASE_MINUTES, decode_lease
from tests.support.alpaca import DATA_HOST, TRADING_HOST
from tests.support.git import git
from tests.support.proxy import HangUp

KEY = "APCA-API-KEY-ID"
PATIENCE_S = 240
EXPIRY = timedelta(minutes=LEASE_MINUTES, seconds=5)


def _order(side):
    return lambda request: request.method == "POST" and request.json()["side"] == side


def _read(path):
    return lambda request: request.method == "GET" and request.path == path


# A request that only the lease's holder makes, and whether it has taken effect.
MOMENTS = {
    "reading the positions": (_read("/v2/positions"), True),
    "looking up the entry's id": (_read("/v2/orders:by_client_order_id"), True),
    "sending the entry": (_order("buy"), False),
    "once the entry is placed": (_order("buy"), True),
    "sending the stop": (_order("sell"), False),
    "once the stop is placed": (_order("sell"), True),
}


@dataclass
class Racer:
    clone: object
    process: object
    changes: list  # Its requests that were not reads.


class Track:
    """Gives each racer a key id of its own, so that the stand-in's door can tell who is asking."""

    def __init__(self, live):
        self.live, self.racers, self._trap = live, {}, None
        for host in (TRADING_HOST, DATA_HOST):
            live.proxy.mount(host, lambda request, answer=live.proxy.handlers[host]: self._door(request, answer))

    def start(self, clone):
        key = f"PKRACER{len(self.racers):013d}"
        racer = self.racers[key] = Racer(clone, None, [])
        self.live.env = {"ALPACA_API_KEY_ID": key}
        racer.process = self.live.start(clone=clone)
        self.live.env = {}
        return racer

    def trap(self, moment, act):
        """Calls `act(racer)` for the first racer to reach that moment."""
        self._trap = (*MOMENTS[moment], act)

    def close(self):
        for racer in self.racers.values():
            racer.process.kill()
            racer.process.communicate()

    def _door(self, request, answer):
        if not (racer := self.racers.get(request.headers[KEY])):
            return answer(request)
        request.headers.replace_header(KEY, self.live.books.key_id)
        if request.method != "GET":
            racer.changes.append(request)
        self._spring(racer, request, done=False)
        response = answer(request)
        self._spring(racer, request, done=True)
        return response

    def _spring(self, racer, request, done):
        if (trap := self._trap) and trap[1] == done and trap[0](request):
            self._trap = None
            trap[2](racer)


def race(live, racers, moment, kill_after_s=()):
    """Kills the holder at `moment`, if any, and one racer after each delay. Returns how many were killed."""
    track, clones = Track(live), [live.fresh_clone() for _ in range(racers)]

    def kill(racer):
        racer.process.kill()
        racer.process.wait()
        raise HangUp

    if moment:
        track.trap(moment, kill)
    try:
        with live.real_time():
            started, field = time.monotonic(), [track.start(clone) for clone in clones]
            while any(racer.process.poll() is None for racer in field):
                elapsed = time.monotonic() - started
                assert elapsed < PATIENCE_S, "The race did not end."
                for racer, delay in zip(field, kill_after_s, strict=False):
                    if elapsed >= delay:
                        racer.process.kill()
                _expire_leases_of_the_dead(live, field)
                time.sleep(0.3)
        for racer in field:
            out, err = racer.process.communicate()
            assert racer.process.returncode <= 0 or "holds the lease" in out, out + err
    finally:
        track.close()
    assert len(live.orders(side="buy")) <= 1, "The entry was doubled."
    _next_run(live)
    return sum(racer.process.returncode < 0 for racer in field)


def suspend(live, moment, *, really_wait):
    """Stops the holder, lets its lease expire and another run go by, and wakes it. Returns what it sent in all.

    Unless the minutes really pass, only the stand-in's clock moves on, so the holder still trusts its lease on waking.
    """
    track, stopped, woken = Track(live), threading.Event(), threading.Event()

    def stop(racer):
        racer.process.send_signal(signal.SIGSTOP)
        stopped.set()
        woken.wait()  # Its request, or the answer, is held up just as long.

    track.trap(moment, stop)
    try:
        with live.real_time():
            holder = track.start(live.fresh_clone())
            assert stopped.wait(PATIENCE_S), f"The run never came to {moment}."
            pushed = [event["request"]["client_id"] for event in live.events("OrderIntended")]
            time.sleep(EXPIRY.total_seconds() * really_wait)
        if not really_wait:
            live.moment += EXPIRY
        live.run().ok()
        head = live.hub.head()
        with live.real_time():
            woken.set()
            holder.process.send_signal(signal.SIGCONT)
            out, err = holder.process.communicate(timeout=PATIENCE_S)
    finally:
        woken.set()
        track.close()
    assert holder.process.returncode == 1 and "lease" in out, f"It ended with {holder.process.returncode}: {out}{err}"
    # It may report its own failure, which it does under the publish step's lease.
    changed = git(live.main(), "diff", "--name-only", head).split()
    assert all("/outbox/" in path for path in changed), f"The old holder pushed {changed}."
    orders = [request for request in holder.changes if "/orders" in request.path]  # Not the switch for shorting.
    sent = [request.json()["client_order_id"] if request.body else request.path for request in orders]
    assert len(pushed) == 1 and sent in ([], pushed), f"It had pushed {pushed}, and sent {sent}."
    _next_run(live)
    return sent


def _next_run(live):
    live.moment += EXPIRY
    live.run().ok()
    assert len(live.orders(side="buy")) == 1, f"There are {len(live.orders(side='buy'))} entries."
    assert live.books.positions
    live.assert_books_agree()


def _expire_leases_of_the_dead(live, field):
    """Spares the survivors five minutes' wait, after which they race to take the lease over."""
    dead = {_remote(racer.clone).place for racer in field if (racer.process.returncode or 0) < 0}
    if not dead:
        return
    for line in git(
        live.hub.path, "for-each-ref", "--format=%(refname) %(objectname) %(subject)", LEASE_REFS
    ).splitlines():
        ref, commit, content = line.split(" ", 2)
        if (lease := decode_lease(content.encode(), "")).place in dead and lease.expires:
            remote = _remote(live.owner)
            try:
                remote.swap({ref: (commit, remote.draft_lease(lease.token, live.now() - EXPIRY)[0])})
            except GitFailed:
                continue  # Its last push was still on the way.


def _remote(clone):
    return Remote(Repository(clone), "origin")
