"""A worker process: procrastinate's loop, with a thread and a trio loop for each run."""

import asyncio
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from procrastinate import App, JobContext, RetryStrategy
from procrastinate.worker import Worker

from playbill_events.errors import PlaybillError, StoreError
from playbill_events.run import HANDED_BACK
from playbill_hosts.api.ending import wait_for_no_reader
from playbill_hosts.background.handover import Handover
from playbill_hosts.fleet import schedules
from playbill_hosts.fleet.attending import Attendant
from playbill_hosts.fleet.postgres import upkeep
from playbill_hosts.fleet.postgres.jobs import ATTEND, FIRE, MEND, RUNS, UPKEEP, Jobs
from playbill_hosts.fleet.postgres_catalogue import WORKER
from playbill_hosts.fleet.queue import TRIES
from playbill_hosts.fleet.status import schedules_of, survey

_OPTIONS: dict[str, Any] = {
    "install_signal_handlers": False,
    "delete_jobs": "successful",
    # A job that is retried sends no notice.
    "fetch_job_polling_interval": 1.0,
    "abort_job_polling_interval": 3600.0,
    # Forgetting a worker that is only paused would break it when it wakes.
    "stalled_worker_timeout": 30 * 86400.0,
}


def work(attendant: Attendant, concurrency: int, *, drain: bool) -> None:
    """Take runs until a signal comes, or with `drain`, until none is queued or running."""
    assert isinstance(queue := attendant.queue, Jobs)
    _register_tasks(attendant, queue)
    name = f"{WORKER}{concurrency} {os.urandom(4).hex()} {attendant.machine}:{os.getpid()}"
    with ExitStack() as stack:
        # A lease, so that the list of workers is as true as the list of runs.
        if presence := attendant.queue.store.acquire(name):
            stack.callback(presence.release)
        stack.enter_context(attendant.outbox.working())
        stack.enter_context(attendant.replies.working())
        asyncio.run(_serve(attendant, queue.app, concurrency, drain))


def _register_tasks(attendant: Attendant, queue: Jobs) -> None:
    home, app = attendant.home, queue.app
    retry = RetryStrategy(max_attempts=TRIES, wait=2)

    @app.task(name=ATTEND, queue=RUNS, pass_context=True, retry=retry)
    def attend(context: JobContext, uid: str, head: int = 0) -> None:
        attendant.attend(uid, context.job.attempts)

    @app.task(name=FIRE, queue=UPKEEP, retry=retry)
    def fire(timestamp: int, name: str) -> None:
        try:
            schedules.fire(queue, home, name, timestamp, Handover({}), attendant.say)
        except PlaybillError as error:
            attendant.say(f"The schedule {name} failed: {error}")
            raise

    @app.periodic(cron=upkeep.EVERY)
    @app.task(name=MEND, queue=UPKEEP, queueing_lock=MEND)
    async def mend(timestamp: int) -> None:
        try:
            await asyncio.to_thread(upkeep.mend, queue, home)
            # Not by procrastinate's own clock, which reads cron lines in another dialect.
            for name, due in schedules.due_now(await asyncio.to_thread(schedules_of, queue.store)):
                job = app.configure_task(FIRE, task_kwargs={"name": name, "timestamp": due})
                await app.job_manager.defer_periodic_job(job.job, name, due)
            if timestamp % 600 == 0:
                await upkeep.forget_old(queue)
        except Exception as error:
            attendant.say(f"Upkeep failed, and is tried again: {error}")


async def _serve(attendant: Attendant, app: App, concurrency: int, drain: bool) -> None:
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(concurrency + 16))
    workers: list[Any] = [
        Worker(app, [RUNS], concurrency=concurrency, **_OPTIONS),
        Worker(app, [UPKEEP], concurrency=2, **_OPTIONS),
    ]

    def stop() -> None:
        attendant.stopping.abort(HANDED_BACK)
        for worker in workers:
            worker.stop()

    def on_signal(number: int) -> None:
        attendant.leave(number)
        stop()

    async def stop_when_idle() -> None:
        said = ""
        while True:
            try:
                if not (await asyncio.to_thread(survey, attendant.queue.store)).total.busy:
                    return
            except StoreError as error:
                if str(error) != said:
                    attendant.say(f"The worker stays, for work may be left. {error}")
                said = str(error)
            await asyncio.sleep(0.5)

    running = [asyncio.create_task(worker.run()) for worker in workers]
    # A worker forgets a stop that came before its first step.
    await asyncio.sleep(0)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, on_signal, number)
        wait_for_no_reader(number)
    attendant.announce(concurrency)
    if drain:
        running.append(asyncio.create_task(stop_when_idle()))
    ended, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
    stop()
    for task in running[len(workers) :]:
        task.cancel()
    await asyncio.gather(*running[: len(workers)])
    # Whatever else kept it from looking at the queue must not pass for an empty one.
    for task in ended:
        task.result()
