"""Threads, locks and connections do not survive a fork, which is how gunicorn and Celery make workers."""

import os
import weakref
from typing import Protocol


class Forkable(Protocol):
    def before_fork(self) -> None: ...

    def after_fork(self, *, child: bool) -> None: ...


_living: "weakref.WeakSet[Forkable]" = weakref.WeakSet()
_forking: list[Forkable] = []


def follow(member: Forkable) -> None:
    _living.add(member)


def forget(member: Forkable) -> None:
    _living.discard(member)


def _before() -> None:
    for member in list(_living):
        member.before_fork()
        _forking.append(member)


def _after(*, child: bool) -> None:
    while _forking:
        _forking.pop().after_fork(child=child)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before, after_in_parent=lambda: _after(child=False), after_in_child=lambda: _after(child=True)
    )
