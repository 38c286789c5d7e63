"""A real Redis on a free loopback port, real `bullpen worker` processes, and a desk that sends them its symbols."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from datetime import date

import redis

from tests.support import cli
from tests.support.desk_rig import RecordedDesk
from tests.support.models_desk import set_agents


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    ends = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < ends, "It never happened."
        time.sleep(0.02)


class Redis:
    def __init__(self, folder, password=None):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--dir", str(folder)]
        self._server = subprocess.Popen([*command, "--requirepass", password or ""], stdout=subprocess.PIPE, text=True)
        assert any("Ready to accept" in line for line in self._server.stdout), "redis-server did not start."
        self.client = redis.Redis("127.0.0.1", self.port, password=password)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.client.close()
        self._server.kill()
        self._server.wait()
        self._server.stdout.close()


class Worker:
    """Returns once it is ready for tasks."""

    def __init__(self, desk, concurrency, env=None):
        self._log = desk.parent / f"worker-{os.urandom(4).hex()}.log"
        command = [sys.executable, "-P", "-m", "bot", "worker", "--desk", desk, "--concurrency", str(concurrency)]
        env = os.environ | {"PYTHONPATH": str(cli.ROOT)} | (env or {})
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True)
        wait_for(lambda: "Ready on" in self.said() or self.process.poll() is not None)
        assert self.process.poll() is None, self.said()

    def said(self):
        return self._log.read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        """It and its pool, as when its host dies."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class BatchDesk(RecordedDesk):
    """On recorded prices and the stand-in model, at 09:00 on a Monday. Without a Redis it uses threads."""

    def __init__(self, folder, data, models, redis=None, *, agents=(), workers=()):
        super().__init__(folder, data, date(2025, 3, 3))
        self.at("09:00")
        model = ('provider = "groq"', f'base_url = "{models.url}"') if models else ()
        table = ("[workers]", f'url = "{redis.url}"', *workers) if redis else ()
        set_agents(self.owner, *model, "rounds = 1", *agents, *table)

    def propose(self, symbols, *arguments):
        return self.trade("propose", "--profile", "cautious", "--symbols", ",".join(symbols), "--json", *arguments)

    def start(self, *arguments):
        return cli.start(*arguments, "--profile", "cautious", "--json", *self.where())
