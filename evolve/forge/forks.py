"""Threads, locks and connections do not survive a fork, which is how gunicorn and Celery make workers."""

import os
import threading
import weakref
from typing import Protocol


class Forkable(Protocol):
    closed: bool

    def before_fork(self) -> None: ...

    def after_fork(self, *, child: bool) -> None: ...


_living: "weakref.WeakSet[Forkable]" = weakref.WeakSet()
_forking: list[Forkable] = []
_one_at_a_time = threading.Lock()


def follow(member: Forkable) -> None:
    with _one_at_a_time:
        _living.add(member)


def _before() -> None:
    _one_at_a_time.acquire()
    for member in [member for member in _living if not member.closed]:
        member.before_fork()
        _forking.append(member)


def _after(*, child: bool) -> None:
    try:
        while _forking:
            _forking.pop().after_fork(child=child)
    finally:
        _one_at_a_time.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before, after_in_parent=lambda: _after(child=False), after_in_child=lambda: _after(child=True)
    )
