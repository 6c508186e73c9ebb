import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from evolve.errors import LimitReached, RunError
from evolve.integrations.dspy import lockstep
from evolve.models.protocol import Message, Request, Text
from tests.support import Scripted


class Echo(Scripted):
    def __init__(self, rounds_allowed=100):
        super().__init__(lambda messages: messages[0]["content"].upper())
        self.rounds, self.rounds_allowed = [], rounds_allowed

    def complete(self, requests, meter=None):
        if len(self.rounds) == self.rounds_allowed:
            raise LimitReached("the calls were spent")
        self.rounds.append([request.messages[0].text for request in requests])
        return super().complete(requests)


def say(ask, model, text):
    return ask(model, Request(messages=(Message("user", (Text(text),)),), max_tokens=5)).text


@pytest.mark.parametrize("slow", "abcd")
def test_rounds_stay_full_and_ignore_timing(monkeypatch, slow):
    monkeypatch.setattr(lockstep, "WIDTH", 3)
    model = Echo()

    def task(name, steps, ask):
        replies = []
        for step in range(steps):
            time.sleep(0.01 * (name == slow))
            replies.append(say(ask, model, f"{name}{step}"))
        return replies

    results = lockstep.gather([partial(task, *job) for job in {"a": 3, "b": 1, "c": 2, "d": 2}.items()])
    assert results == [["A0", "A1", "A2"], ["B0"], ["C0", "C1"], ["D0", "D1"]]
    assert model.rounds == [["a0", "b0", "c0"], ["a1", "c1", "d0"], ["a2", "d1"]]


def test_a_limit_passes_a_task_that_retries_on_any_exception():
    model, ended = Echo(rounds_allowed=2), threading.Event()

    def stubborn(ask):
        try:
            while True:
                try:
                    say(ask, model, "again")
                except Exception:
                    continue
        finally:
            ended.set()

    with pytest.raises(LimitReached):
        lockstep.gather([stubborn])
    assert ended.wait(5)


def test_a_task_may_ask_from_threads_of_its_own():
    model = Echo(rounds_allowed=1000)

    def task(ask):
        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(partial(say, ask, model), "abcdef"))

    assert lockstep.gather([task] * 8) == [list("ABCDEF")] * 8


def test_a_lock_held_while_asking_is_named(monkeypatch):
    monkeypatch.setattr(lockstep, "STALL_SECONDS", 0.05)
    model, lock = Echo(), threading.Lock()

    def task(ask):
        with lock:
            return say(ask, model, "mine")

    with pytest.raises(RunError, match="holds no lock"):
        lockstep.gather([task, task])
