import base64
import json
import shutil
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest

from tests.support.cli import bullpen, process
from tests.support.markets import flat, rising, scaled, write_folder
from tests.support.models import Models, error
from tests.support.models_desk import recorded_calls, set_agents
from tests.support.workers import BatchDesk, Redis, Worker, wait_for

pytestmark = pytest.mark.skipif(not shutil.which("redis-server"), reason="redis-server is not on the PATH")

SYMBOLS = ("AAA", "BBB", "CCC", "DDD")
WORKERS_KEY = "the-workers-own-key"
BROKER_KEYS = {"ALPACA_API_SECRET_KEY": "a-broker-secret", "AGGRO_BINANCE_API_KEY": "another-broker-secret"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """AAA falls past its loss cut on Tuesday."""
    prices = {symbol: rising(start=50 + 10 * n, daily_pct=0.1 + n / 100) for n, symbol in enumerate(SYMBOLS)}
    prices |= {"AAA": scaled(prices["AAA"], "2025-03-04", 0.92), "SPY": flat()}
    return write_folder(tmp_path_factory.mktemp("data"), prices)


class Farm:
    """A Redis, a model and one worker, whose own key shows which calls it made."""

    def __init__(self, folder, data, models, redis):
        self.folder, self.data, self.models, self.redis, self._desks = folder, data, models, redis, 0
        self.home = self.desk().owner

    def desk(self, *workers, agents=(), threads=False):
        self._desks += 1
        redis = None if threads else self.redis
        return BatchDesk(self.folder / str(self._desks), self.data, self.models, redis, agents=agents, workers=workers)

    def start_worker(self, **env):
        return Worker(self.home, 2, {"MODEL_API_KEY": WORKERS_KEY} | env)

    def by_workers(self):
        return [call for call in self.models.calls if WORKERS_KEY in call.request.headers["Authorization"]]


@pytest.fixture(scope="module")
def shared_farm(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("farm")
    with Models() as models, Redis(folder) as redis:
        farm = Farm(folder, data, models, redis)
        with farm.start_worker(**BROKER_KEYS) as farm.worker:
            yield farm


@pytest.fixture
def farm(shared_farm):
    shared_farm.models.heal()
    shared_farm.models.calls.clear()
    shared_farm.models.delay_s = 0
    for key in shared_farm.redis.client.scan_iter("bullpen:v1:*"):
        shared_farm.redis.client.delete(key)
    return shared_farm


@pytest.fixture
def own_farm(tmp_path, data, models):
    with Redis(tmp_path) as redis:
        yield Farm(tmp_path, data, models, redis)


def assessed(result):
    return tuple(study["symbol"] for study in result["packet"]["studies"] if study["assessment"])


def notes(result):
    return " ".join(result["packet"]["notes"])


def assert_each_buy_is_ordered_once(desk):
    for when in ("09:40", "09:45"):
        desk.run(when).ok()
    buys = Counter(event["symbol"] for event in desk.events("Filled") if event["side"] == "buy")
    assert len(buys) == 3 and set(buys.values()) == {1}  # The week has room for three.
    assert set(desk.books()["positions"]) == set(buys)


def test_workers_give_the_same_plan_and_the_same_bill_as_threads(farm):
    desk = farm.desk()
    result = desk.propose(SYMBOLS).ok().json
    assert Counter(call.symbol for call in farm.by_workers()) == dict.fromkeys(SYMBOLS, 4)
    assert len(recorded_calls(desk.owner)) == len(farm.models.calls) == result["packet"]["usage"]["calls"]
    assert result["plan"] and result == farm.desk(threads=True).propose(SYMBOLS).ok().json


def test_the_heuristic_runs_on_workers_too(farm, tmp_path):
    result = BatchDesk(tmp_path / "a", farm.data, None, farm.redis).propose(SYMBOLS).ok().json
    assert len(farm.redis.client.keys("bullpen:v1:cooldown:*")) == len(SYMBOLS)
    assert result["plan"] and result == BatchDesk(tmp_path / "b", farm.data, None).propose(SYMBOLS).ok().json


def test_a_symbol_that_hangs_is_retried_and_then_fails_alone(farm):
    released, desk = Event(), farm.desk("time_limit_s = 2")
    farm.models.on("research_manager", lambda call: released.wait(60) and None, symbol="BBB")
    result = desk.propose(SYMBOLS).ok().json
    released.set()
    assert assessed(result) == ("AAA", "CCC", "DDD") and "BBB: no study within the `time_limit_s` of 2" in notes(result)
    asked = Counter(call.role for call in farm.models.calls if call.symbol == "BBB")
    assert (asked["bull"], asked["research_manager"]) == (1, 2)  # The retry did not pay for the debate again.
    assert_each_buy_is_ordered_once(desk)


def test_a_killed_worker_loses_no_symbol(farm):
    desk, released = farm.desk(), Event()
    farm.models.on("research_manager", lambda call: released.wait(60) and None, times=len(SYMBOLS))
    with farm.start_worker() as doomed, desk.start("propose", "--symbols", ",".join(SYMBOLS)) as run:
        wait_for(lambda: len(farm.models.asked("research_manager")) == len(SYMBOLS))  # Two in each worker's hands.
        doomed.kill()
        released.set()
        result = json.loads(run.communicate()[0])
    assert assessed(result) == SYMBOLS and "went silent" in notes(result) and "threads" not in notes(result)
    assert len(farm.by_workers()) == 4 * len(SYMBOLS) + 2
    assert_each_buy_is_ordered_once(desk)


def test_two_overlapping_batches_pay_for_each_symbol_once_and_double_no_order(farm):
    first, second, released = farm.desk(), farm.desk(), Event()
    farm.models.on("research_manager", lambda call: released.wait(60) and None)
    with first.start("propose", "--symbols", ",".join(SYMBOLS)) as run, ThreadPoolExecutor() as pool:
        # Another desk, since a second run of the same one would first wait 30 s for the shared lease.
        other = pool.submit(second.propose, SYMBOLS)
        wait_for(lambda: len(farm.redis.client.keys("bullpen:open:*")) == 2)
        released.set()
        results = [json.loads(run.communicate()[0]), other.result().json]
    assert [assessed(result) for result in results] == [SYMBOLS] * 2
    assert len(farm.by_workers()) == 4 * len(SYMBOLS)
    assert results[0]["plan"]["intents"] == results[1]["plan"]["intents"]


def test_two_overlapping_runs_of_one_desk_double_no_order(farm, monkeypatch):
    monkeypatch.setattr("bot.routines.sharing.PAUSES_S", ())  # The second gives up on the shared lease at once.
    desk, released = farm.desk().at("09:40"), Event()
    farm.models.on("research_manager", lambda call: released.wait(60) and None)
    with desk.start("run") as run, ThreadPoolExecutor() as pool:
        wait_for(lambda: farm.models.asked("research_manager"))
        other = pool.submit(desk.run, "09:40")
        wait_for(lambda: len(farm.redis.client.keys("bullpen:open:*")) == 2)
        released.set()
        run.communicate()
        assert (run.returncode, other.result().code) == (0, 0)
    assert {call.symbol for call in farm.by_workers()} == set(SYMBOLS) and len(farm.by_workers()) == 4 * len(SYMBOLS)
    assert_each_buy_is_ordered_once(desk)


def test_a_broken_cooldown_warns_and_the_symbol_is_studied(farm):
    farm.desk().propose(["AAA"]).ok()
    [key] = farm.redis.client.keys("bullpen:v1:cooldown:*")
    farm.redis.client.set(key, "not a study")
    result = farm.desk().propose(["AAA"]).ok().json
    assert assessed(result) == ("AAA",) and "cooldown failed" in notes(result) and len(farm.by_workers()) == 8


def test_the_budget_binds_the_workers_and_the_run_together(farm):
    result = farm.desk(agents=("[budget]", "run_tokens = 9000")).propose(SYMBOLS).json
    assert len(farm.by_workers()) > 2 and sum(call.tokens for call in farm.models.calls) <= 9000
    assert "`run_tokens` of 9,000" in json.dumps(result["packet"])


def test_the_days_budget_counts_calls_that_no_worker_made(farm):
    desk = farm.desk(threads=True)
    spent = desk.propose(["AAA"]).ok().json["packet"]["usage"]["tokens"]
    workers = ("[budget]", f"day_tokens = {spent + 100}", "[workers]", f'url = "{farm.redis.url}"')
    set_agents(desk.owner, *desk.read("policy/agents.toml").splitlines()[1:], *workers)
    result = desk.propose(["BBB"])
    assert "`day_tokens`" in result.out and "threads" not in notes(result.json) and farm.by_workers() == []


def test_the_limit_on_calls_at_once_is_shared(farm):
    farm.models.delay_s = 0.03
    farm.desk(agents=["concurrency = 1"]).propose(SYMBOLS[:2]).ok()
    assert farm.models.in_series() == len(farm.models.calls) and len(farm.by_workers()) == 8


def test_the_limit_by_the_minute_is_shared(farm):
    farm.desk("time_limit_s = 2", "retries = 0", agents=["free_tier = true"]).propose(SYMBOLS)
    calls = [call for call in farm.by_workers() if call.model.endswith("-20b")]
    assert 2 < len(calls) < 3 * len(SYMBOLS) and sum(call.tokens for call in calls) <= 8000


def test_a_429_pauses_every_worker(farm):
    farm.models.on("*", lambda call: error(429, "rate_limit_exceeded", "Slow down", retry_after="1"), times=1)
    farm.desk(agents=["concurrency = 1"]).propose(SYMBOLS[:2]).ok()
    refused, *later = farm.by_workers()
    assert min(call.began for call in later if call.model == refused.model) >= refused.ended + 0.9


def test_a_task_cannot_send_the_workers_key_to_another_server(farm, tmp_path, models):
    result = BatchDesk(tmp_path, farm.data, models, farm.redis).propose(SYMBOLS).ok().json
    assert assessed(result) == SYMBOLS and "A worker refused" in notes(result) and "in threads" in notes(result)
    assert not any(WORKERS_KEY in str(call.request.headers) for call in models.calls) and farm.models.calls == []


def test_a_worker_whose_key_is_refused_loses_no_symbol(farm):
    farm.models.on("*", lambda call: error(401, "invalid_api_key", "No") if call in farm.by_workers() else None)
    result = farm.desk().propose(SYMBOLS).ok().json
    assert assessed(result) == SYMBOLS and "the key was refused" in notes(result)


def test_a_worker_keeps_no_broker_key(farm):
    assert "AGGRO_BINANCE_API_KEY, ALPACA_API_SECRET_KEY" in farm.worker.said()
    if (environment := Path(f"/proc/{farm.worker.process.pid}/environ")).exists():
        assert WORKERS_KEY.encode() in environment.read_bytes() and b"broker-secret" not in environment.read_bytes()


def test_messages_are_json_without_secrets_and_status_counts_them(own_farm, monkeypatch):
    for name, value in (BROKER_KEYS | {"MODEL_API_KEY": "model-secret"}).items():
        monkeypatch.setenv(name, value)
    desk, client = own_farm.desk(agents=("[headers]", 'X-Team = "header-secret"')), own_farm.redis.client
    client.zadd("bullpen:workers", {"one that takes nothing": time.time() + 600})
    with ThreadPoolExecutor() as pool:
        run = pool.submit(desk.propose, SYMBOLS)
        wait_for(lambda: client.llen("bullpen") == len(SYMBOLS))
        messages = [json.loads(each) for each in client.lrange("bullpen", 0, -1)]
        shown = process("status", "--desk", desk.owner).ok().out
        client.delete("bullpen:workers")
        result = run.result().ok().json
    assert "Workers: 1 running and 4 tasks waiting" in shown
    assert {each["content-type"] for each in messages} == {"application/json"}
    assert len({each["headers"]["group"] for each in messages} - {None}) == 1
    text = json.dumps(messages) + "".join(base64.b64decode(each["body"]).decode() for each in messages)
    assert "sma_50" in text and "-secret" not in text
    assert assessed(result) == SYMBOLS and "No worker is running" in notes(result)


def test_with_redis_stopped_the_run_warns_goes_on_in_threads_and_exits(own_farm, caplog):
    desk = own_farm.desk()
    own_farm.redis.stop()
    desk.propose(["AAA"]).ok()
    desk.run("09:40").ok()
    assert list(desk.books()["positions"]) == ["AAA"]
    desk.run("Tue 09:40").ok()
    held = desk.books()["positions"]
    assert "AAA" not in held and held
    assert f"Redis at {own_farm.redis.url} failed" in caplog.text and "goes on in threads" in desk.journal()
    [queue] = bullpen("status", "--json", "--desk", desk.owner).ok().json["queues"]
    assert queue["depth"] is None and "failed" in queue["error"]
    assert "Start it with `redis-server`" in process("worker", "--desk", desk.owner).err


def test_redis_with_a_password_that_stops_during_a_batch_loses_no_symbol(tmp_path, data, models, monkeypatch):
    monkeypatch.setenv("REDIS_PASSWORD", "p@ss/word")
    with Redis(tmp_path, "p@ss/word") as redis:
        farm = Farm(tmp_path, data, models, redis)
        models.on("research_manager", lambda call: redis.stop(), symbol="CCC", times=1)
        with farm.start_worker() as worker:
            result = farm.desk().propose(SYMBOLS).ok().json
            worker.process.send_signal(signal.SIGTERM)
            worker.process.wait(60)
    assert farm.by_workers() and assessed(result) == SYMBOLS and "goes on in threads" in notes(result)
    assert "word" not in notes(result) + worker.said().replace("password", "")


def test_a_worker_on_a_desk_without_the_table_says_what_to_add(tmp_path, data):
    assert "Add the line [workers]" in process("worker", "--desk", BatchDesk(tmp_path, data, None).owner).err


@pytest.mark.parametrize(
    ("line", "cause"),
    [('url = "redis://:hunter2@localhost"', "REDIS_PASSWORD"), ('url = "amqp://localhost"', "redis://localhost")],
)
def test_a_mistake_in_the_table_is_named(tmp_path, data, line, cause):
    desk = BatchDesk(tmp_path, data, None)
    set_agents(desk.owner, "[workers]", line)
    checked = bullpen("check", "--desk", desk.owner)
    assert checked.code == 2 and cause in checked.err and "hunter2" not in checked.err
