"""The budget: counts calls, holds the dollar cap and the deadline, and pays for no reply twice."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evolve.errors import LimitReached
from evolve.models.journal import Hold, Journal
from evolve.models.protocol import Meter, Model, Reply, Request, Usage

DOLLARS = "the dollar cap was reached"
DEADLINE = "the deadline came"
CALLS = "the calls were spent"


@dataclass
class Aside:
    """What is kept back for later, which is to say for the gate."""

    calls: int = 0
    usd: float = 0.0


class Budget:
    """One run's limits, shared by its model, its writer and its judge.

    Each `complete` is a round. `calls`, `worth` and `tokens` follow from the rounds alone, so a resumed
    run plans as the first one did. `usd` and the clock do not, so a stop for either is journaled.
    """

    def __init__(
        self,
        journal: Journal,
        *,
        calls: int,
        usd: float | None = None,
        deadline: float | None = None,
    ) -> None:
        self.max_calls, self.max_usd, self.deadline = calls, math.inf if usd is None else usd, deadline
        self.aside = Aside()
        self.calls = 0
        self.tokens = 0
        self.worth = 0.0
        """What the counted calls cost, whoever paid."""
        self.usd = journal.usd()
        """Paid by this run, plus the worst case of attempts in flight or lost."""
        self.sent = 0
        """Replies that came from a model, and not from the journal, since this process began."""
        self.largest_hold = 0.0
        """Even the last request needs room for its worst case."""
        self._journal = journal
        self._lock = threading.Lock()
        self._seen: dict[str, dict[str, Reply]] = defaultdict(dict)
        self._stops = journal.stops()
        self._round = 0
        self._arriving: Mapping[str, Reply] = {}
        self._seconds = 0.0

    def wrap(self, model: Model) -> Model:
        return _Budgeted(model, self)

    @property
    def progress(self) -> int:
        """`calls`, and the replies so far of the round under way."""
        return self.calls + len(self._arriving)

    @property
    def calls_left(self) -> int:
        """How many more calls fit before what is set aside, at the average cost so far."""
        left = self.max_calls - self.aside.calls - self.calls
        if self.worth and self.max_usd < math.inf:
            left = min(left, int((self.max_usd - self.aside.usd - self.worth) * self.calls / self.worth))
        return max(left, 0)

    def complete(self, model: Model, requests: Sequence[Request]) -> list[Reply]:
        seen = self._seen[model.identity]
        new = {request.key: request for request in requests if request.key not in seen}
        if self.calls + len(new) > self.max_calls - self.aside.calls:
            raise LimitReached(CALLS)
        if new:
            self._round += 1
            found = self._arriving = self._journal.replies(model.identity, list(new))
            try:
                if self._round in self._stops:
                    raise LimitReached(self._stops[self._round])
                self._send(model, [request for key, request in new.items() if key not in found], found)
            except LimitReached as stop:
                self._journal.stop(self._round, str(stop))
                raise
            finally:
                self._arriving = {}
                for key, request in new.items():  # in order, since a float sum depends on it
                    if key in found:
                        self._count(model, request, found[key])
        return [seen[request.key] for request in requests]

    def _count(self, model: Model, request: Request, reply: Reply) -> None:
        self._seen[model.identity][request.key] = reply
        self.calls += 1
        self.tokens += reply.usage.total
        self.worth += model.cost(reply.usage, batch=model.batch)
        if self.max_usd < math.inf:
            self.largest_hold = max(self.largest_hold, model.worst_cost(request))

    def _send(self, model: Model, requests: list[Request], replies: dict[str, Reply]) -> None:
        if not requests:
            return
        meter = _Round(self, model, requests, replies)
        # A batch that is already out has been paid for, so it is collected whatever the limits say.
        # And once nothing is set aside this is the gate, which only the cap itself can stop.
        if self.aside.calls and not meter.batches():
            if (
                meter.deadline is not None
                and time.time() + len(requests) * self._pace(model) > meter.deadline
            ):
                raise LimitReached(DEADLINE)
            expected = len(requests) * self.worth / self.calls if self.calls else 0.0
            if self.usd + expected > self.max_usd - self.aside.usd:
                raise LimitReached(DOLLARS)
        started = time.monotonic()
        model.complete(requests, meter)
        self._seconds += time.monotonic() - started

    def _pace(self, model: Model) -> float:
        """Seconds for an ordinary call. A batch's waiting says nothing about that."""
        return self._seconds / self.sent if self.sent and not model.batch else 0.0


class _Round(Meter):
    def __init__(
        self, budget: Budget, model: Model, requests: list[Request], replies: dict[str, Reply]
    ) -> None:
        self._budget, self._model, self._requests, self._replies = budget, model, requests, replies
        self._journal = budget._journal
        self._identity = model.identity
        held = self._journal.in_batches(self._identity) if model.batch else {}
        self._holds = {at: held[request.key] for at, request in enumerate(requests) if request.key in held}
        if budget.deadline is not None and (budget.aside.calls or model.batch):
            self.deadline = budget.deadline - 1.5 * budget.aside.calls * budget._pace(model)

    def reserve(self, index: int, *, batch: bool = False) -> bool:
        budget, request = self._budget, self._requests[index]
        worst = self._model.worst_cost(request, batch=batch)
        if not worst:
            return True
        with budget._lock:
            if budget.usd + worst > budget.max_usd:
                if self._holds:
                    return False
                raise LimitReached(DOLLARS)
            self._holds[index] = self._journal.hold(self._identity, request.key, worst)
            budget.usd += worst
        return True

    def settle(self, index: int, reply: Reply) -> None:
        budget, request = self._budget, self._requests[index]
        with budget._lock:
            hold = self._holds.pop(index, None)
            usd = self._model.cost(reply.usage, batch=bool(hold and hold.batch))
            self._replies[request.key] = self._journal.record(self._identity, request, reply, hold, usd)
            budget.usd += usd - (hold.usd if hold else 0)
            budget.sent += 1

    def release(self, index: int) -> None:
        with self._budget._lock:
            if hold := self._holds.pop(index, None):
                self._journal.release(hold)
                self._budget.usd -= hold.usd

    def forfeit(self, index: int) -> None:
        with self._budget._lock:
            if hold := self._holds.pop(index, None):
                self._journal.forfeit(hold)

    def submitted(self, batch_id: str, indices: Sequence[int]) -> None:
        with self._budget._lock:
            for index in indices:
                # A free request holds nothing, yet its batch must be found again.
                hold = self._holds.get(index) or self._journal.hold(
                    self._identity, self._requests[index].key, 0
                )
                self._holds[index] = Hold(hold.id, hold.usd, batch_id)
            self._journal.submitted(batch_id, [self._holds[index] for index in indices])

    def batches(self) -> Mapping[str, Sequence[int]]:
        batches = defaultdict(list)
        for index, hold in self._holds.items():
            if hold.batch:
                batches[hold.batch].append(index)
        return batches


class _Budgeted(Model):
    def __init__(self, model: Model, budget: Budget) -> None:
        self._model, self._budget = model, budget
        self.identity, self.capabilities = model.identity, model.capabilities
        self.priced, self.batch = model.priced, model.batch

    def complete(self, requests: Sequence[Request], meter: Meter | None = None) -> list[Reply]:
        return self._budget.complete(self._model, requests)

    def cost(self, usage: Usage, *, batch: bool = False) -> float:
        return self._model.cost(usage, batch=batch)

    def settings(self, request: Request) -> dict[str, Any]:
        return self._model.settings(request)
