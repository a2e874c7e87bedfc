import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from tandem.parallel.pool import WorkerPool
from tandem.parallel.process import WorkerDiedError


@dataclass
class CallTask:
    name: str
    function: Callable
    arguments: tuple = ()

    def build_request(self, is_remote):
        return self.function, self.arguments


def serve_calls(requests, respond):
    for function, arguments in requests:
        respond(function(*arguments))


def serve_running_sum(requests, respond):
    next(requests)
    respond(total := 0)
    for increment in requests:
        respond(total := total + increment)


def exit_until_attempt(successful_attempt):
    with Path("attempts").open("a") as file:
        file.write("x")
    if len(Path("attempts").read_text()) < successful_attempt:
        os._exit(7)
    return "completed"


def test_run_tasks_reuses_at_most_size_workers():
    tasks = [CallTask(str(index), os.getpid) for index in range(6)]
    with WorkerPool(serve_calls, 2) as pool:
        pids = {task.name: pid for task, pid in pool.run_tasks(tasks)}
    assert sorted(pids) == list("012345")
    assert len(set(pids.values())) == 2
    for pid in pids.values():
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_task_is_retried_after_worker_death(caplog):
    with WorkerPool(serve_calls, 1) as pool:
        [(_, response)] = pool.run_tasks([CallTask("flaky", exit_until_attempt, (3,))])
    assert response == "completed"
    assert "flaky died with exit status 7. Retrying: attempt 3 of 3" in caplog.text


def test_failures_reach_on_failure_and_other_tasks_complete():
    failures = {}
    tasks = [
        CallTask("crash", exit_until_attempt, (4,)),
        CallTask("exception", int, ("x",)),
        CallTask("success", int, ("5",)),
    ]
    with WorkerPool(
        serve_calls, 1, on_failure=lambda task, error: failures.update({task.name: type(error)})
    ) as pool:
        assert [response for _, response in pool.run_tasks(tasks)] == [5]
    assert failures == {"crash": WorkerDiedError, "exception": ValueError}
    assert Path("attempts").read_text() == "xxx"


def test_worker_exception_is_raised_by_default():
    with WorkerPool(serve_calls, 1) as pool, pytest.raises(ValueError, match="invalid literal"):
        list(pool.run_tasks([CallTask("exception", int, ("x",))]))


def test_streaming_task_runs_until_finished():
    totals = []
    with WorkerPool(serve_running_sum, 1, streaming=True) as pool:
        for task, total in pool.run_tasks([CallTask("sum", int)]):
            totals.append(total)
            if total < 4:
                pool.send_reply(task, 2)
            else:
                pool.finish_task(task)
    assert totals == [0, 2, 4]


def test_interrupted_and_cancelled_tasks_are_not_retried():
    with WorkerPool(serve_calls, 2) as pool:
        handler_task = CallTask("handler", signal.signal, (signal.SIGINT, signal.SIG_DFL))
        list(pool.run_tasks([handler_task] * 2))
        pool.submit_tasks(CallTask(name, time.sleep, (600,)) for name in ("first", "second"))
        pool.cancel_tasks(lambda task: task.name == "first")
        assert pool.running_count == 1
        pool.interrupt_tasks()
        assert list(pool.receive_responses(60)) == []
        assert pool.running_count == 0


def test_pool_does_not_import_jax():
    program = "import sys, tandem.parallel.pool; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
