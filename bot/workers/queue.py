"""Celery's settings, and the sending of tasks. Results come back on the board, so there is no result backend."""

import ssl
from collections.abc import Sequence
from urllib.parse import quote

from celery import Celery, group

from bot.adapters.secrets import redact, secret
from bot.workers.board import ANSWER_S, CONNECT_S, PASSWORD, QUEUE
from bot.workers.messages import KILL_AFTER_S, Task

STUDY = "bullpen.study"


def open_queue(url: str) -> Celery:
    if password := secret(PASSWORD):
        url = url.replace("://", f"://:{quote(password, safe='')}@", 1)
    app = Celery("bullpen", set_as_current=False)
    app.conf.update(
        # These two outrank CELERY_BROKER_URL, which another program may have left in the environment.
        broker_read_url=url,
        broker_write_url=url,
        broker_use_ssl={"ssl_cert_reqs": ssl.CERT_REQUIRED} if url.startswith("rediss:") else None,
        broker_transport_options={"socket_connect_timeout": CONNECT_S, "socket_timeout": ANSWER_S},
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        accept_content=["json"],
        task_serializer="json",
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        # With these two settings a worker takes no task in advance, so one that is taken and never reported is known to
        # be lost.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    return app


def send(app: Celery, tasks: Sequence[Task], time_limit_s: float) -> None:
    """Queues a task. Raises RedisError or kombu's OperationalError."""
    calls = [app.signature(STUDY, [redact(task.model_dump_json())], argsrepr=task.symbol) for task in tasks]
    with app.connection_for_write() as connection:
        connection.ensure_connection(max_retries=0)
        group(calls, app=app).apply_async(
            producer=app.amqp.Producer(connection), time_limit=time_limit_s + KILL_AFTER_S
        )
