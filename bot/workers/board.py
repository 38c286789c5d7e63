"""What runs and workers share on Redis beside Celery's queue: who is alive, which batches are open, and reports.

Every method raises RedisError. It loads no Celery, so that `status` stays quick.
"""

from typing import Any

from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from bot.adapters.secrets import secret
from bot.workers.messages import BEAT_S, SILENCE_S

QUEUE = "bullpen"
PASSWORD = "REDIS_PASSWORD"
CONNECT_S, ANSWER_S = 2.0, 5.0
_WORKERS = "bullpen:workers"
# A batch expires this long after its run's last heartbeat, so workers stop spending for a run that was killed.
_OPEN_S = 30


class Board:
    def __init__(self, url: str) -> None:
        self.url = url
        # This is typed as Any, since the library's annotations say that each result may be awaitable.
        self.redis: Any = Redis.from_url(
            url,
            password=secret(PASSWORD),
            socket_connect_timeout=CONNECT_S,
            socket_timeout=ANSWER_S,
            retry=Retry(NoBackoff(), 0),
        )

    def waiting(self) -> int:
        return int(self.redis.llen(QUEUE))

    def workers(self) -> int:
        return int(self.redis.zcount(_WORKERS, self._now() - SILENCE_S, "+inf"))

    def check_in(self, worker: str) -> None:
        now = self._now()
        self.redis.pipeline().zadd(_WORKERS, {worker: now}).zremrangebyscore(_WORKERS, 0, now - SILENCE_S).execute()

    def keep_open(self, batch: str) -> None:
        self.redis.set(f"bullpen:open:{batch}", 1, ex=_OPEN_S)

    def is_open(self, batch: str) -> bool:
        return bool(self.redis.exists(f"bullpen:open:{batch}"))

    def close(self, batch: str) -> None:
        self.redis.delete(f"bullpen:open:{batch}")

    def report(self, batch: str, report: str) -> None:
        key = f"bullpen:reports:{batch}"
        self.redis.pipeline().rpush(key, report).expire(key, _OPEN_S).execute()

    def reports(self, batch: str) -> list[bytes]:
        """Removes and returns the batch's reports, oldest first. With none, it waits briefly for one."""
        key = f"bullpen:reports:{batch}"
        if not (first := self.redis.blpop(key, BEAT_S)):
            return []
        return [first[1], *self.redis.pipeline().lrange(key, 0, -1).delete(key).execute()[0]]

    def _now(self) -> float:
        """Returns the time by Redis's clock, which is the same for every host."""
        seconds, microseconds = self.redis.time()
        return float(seconds + microseconds / 1e6)
