import random
import shutil
from importlib.util import find_spec

import numpy as np
import pytest

from benchmarks.optimisers import report, tasks
from benchmarks.optimisers.__main__ import main
from benchmarks.optimisers.arena import Arena
from benchmarks.optimisers.broker import Broker
from benchmarks.optimisers.results import Change, Result, Results, Setup, pack
from benchmarks.optimisers.scores import estimate
from benchmarks.optimisers.stage import Stage
from evolve.errors import RunError
from evolve.models.protocol import Capabilities, Message, Meter, Model, Reply, Request, Text, Usage
from tests import support

PEERS = "gepa mipro capo few-shot"


class Local(Model):
    """Scores labels and writes. Demos and the word "carefully" help it, and it always favours "billing"."""

    identity, capabilities = "scripted", Capabilities(probabilities=True)

    def __init__(self):
        self.batches = []

    @property
    def requests(self):
        return [request for batch in self.batches for request in batch]

    def complete(self, requests, meter=None):
        meter, replies = meter or Meter(), [self.reply(request) for request in requests]
        self.batches.append(list(requests))
        for index, reply in enumerate(replies):
            meter.reserve(index)
            meter.settle(index, reply)
        return replies

    def reply(self, request):
        if not request.choices:
            advice = random.Random(request.key).choice(["carefully", "by {{mood}}", "briefly"])
            return Reply(f"Sort it {advice}, number {request.seed}", "truncated", Usage(7, 3))
        said = support.answer([{"role": m.role, "content": m.text} for m in request.messages])
        logprobs = tuple(
            choice.endswith(said) + 1.1 * choice.endswith("billing") * (said == "login") - 3.0
            for choice in request.choices
        )
        return Reply(request.choices[logprobs.index(max(logprobs))], usage=Usage(7, 3), logprobs=logprobs)


@pytest.fixture
def local(monkeypatch):
    model = Local()
    monkeypatch.setattr("evolve.models.catalog.open_model", lambda spec, env: model)
    return model


@pytest.fixture
def data(tmp_path):
    return support.write_csv(tmp_path / "tickets.csv", support.rows(460))


@pytest.fixture
def bench(tmp_path, data):
    def run(flags, name="a", status=0):
        place = ["--workspace", str(tmp_path / name), "--results", str(tmp_path / f"{name}.jsonl")]
        assert main([str(data), *place, *f"--seeds 1 --rows 60 --calls 400 {flags}".split()]) == status
        return {result.method: result for result in Results(tmp_path / f"{name}.jsonl").read()}

    return run


@pytest.fixture
def peers():
    for package in ("gepa", "dspy", "optuna", "promptolution"):
        if not find_spec(package):
            pytest.skip(f"{package} comes with the bench extra")


def texts(cases):
    return {case.inputs["text"] for case in cases}


def test_test_rows_are_the_same_for_all_seeds_and_tuning_never_meets_them(data):
    one, two = (tasks.load(data, seed, Setup(train=100)) for seed in (1, 2))
    assert (one.test_id, len(one.test), len(one.cases)) == (two.test_id, 300, 100)
    assert texts(one.cases) != texts(two.cases)
    assert not texts(one.test) & (texts(one.cases) | texts(two.cases))
    assert one.prompt == "Classify the message as one of: billing, delivery, fault, login."
    tuning = tasks.load(data, 1, Setup(tuning=True, rows=50, rows_seed=7))
    assert (len(tuning.test), len(tuning.cases)) == (50, 110)
    assert not texts(one.test) & (texts(tuning.test) | texts(tuning.cases))


def test_a_worked_solution_is_no_input(tmp_path):
    rows = [
        {"text": f"What is {n} and {n}?", "label": 2 * n, "solution": f"It is {2 * n}"} for n in range(200)
    ]
    task = tasks.load(support.write_csv(tmp_path / "sums.csv", rows), 1, Setup(rows=50))
    assert (task.form.inputs, task.form.answer.kind) == (("text",), "number")
    assert list(task.table) == ["text", "label"]


@pytest.mark.usefixtures("peers")
def test_peers_spend_the_budget_and_ask_the_same_however_they_are_run(bench, local, data, tmp_path):
    results = bench(f"--methods {PEERS}")
    asked = {request.key for request in local.requests}
    for method in ("gepa", "mipro", "capo"):
        result = results[method]
        assert 360 <= result.calls <= 400, method
        assert (result.tokens, result.stopped) == (10 * result.calls, "the calls were spent")
        assert result.final == result.trail[-1].genome != result.trail[0].genome
    assert results["few-shot"].calls == 0
    assert results["few-shot"].right(results["few-shot"].biased).mean() > 0.7
    assert results["few-shot"].right(results["few-shot"].final).mean() < 0.7
    assert "ticket " not in (tmp_path / "a.jsonl").read_text()

    # Test rows are asked once for each final prompt, whole, and reach no demo and no writer.
    test = texts(tasks.load(data, 1, Setup(rows=60)).test)
    with_test = [batch for batch in local.batches if any(r.messages[-1].text in test for r in batch)]
    assert [len(batch) for batch in with_test] == [60] * 4
    shown = {m.text for r in local.requests for m in (r.messages[:-1] if r.choices else r.messages)}
    assert not any(text in message for text in test for message in shown)
    assert any("## Feedback\nExpected: " in message for message in shown)

    local.batches.clear()
    assert bench(f"--methods {PEERS} --again {PEERS}") == results
    assert not local.batches
    assert bench(f"--methods {PEERS} --together 1", "b") == results
    assert {request.key for request in local.requests} == asked


@pytest.mark.usefixtures("peers")
def test_an_outage_is_never_taken_for_a_result(bench, local, monkeypatch, capsys):
    def reply(request, reply=local.reply):
        if len(local.batches) > 3:
            raise RunError("The server is down.")
        return reply(request)

    monkeypatch.setattr(local, "reply", reply)
    assert bench("--methods gepa mipro capo", status=1) == {}
    assert capsys.readouterr().err.count("failed. The server is down.") == 3


def test_ours_counts_its_gate_and_resumes_from_the_results_alone(bench, local, tmp_path, empty_mlflow):
    (tmp_path / "a/mlruns").mkdir(parents=True)
    shutil.copyfile(empty_mlflow, tmp_path / "a/mlruns/mlflow.db")
    flags = "--methods evolve evolve-no-bias"
    results = bench(flags)
    stage = Stage(tmp_path / "a", "local", Setup())
    for result in results.values():
        assert 0 < result.trail[-1].calls <= result.search_calls < result.calls <= 400
        assert result.tokens == 10 * result.calls
        assert result.challenger == result.trail[-1].genome
        assert result.final in (result.challenger, result.trail[0].genome)
    assert not any(stage.kept(change.genome).bias for change in results["evolve-no-bias"].trail)
    assert any(stage.kept(change.genome).bias for change in results["evolve"].trail)

    curved = bench(f"{flags} --curves --checkpoints 0 200")["evolve"]
    assert curved.marks.keys() == {*results["evolve"].marks, curved.at(0).genome, curved.at(200).genome}
    assert curved.right(curved.at(0).genome).mean() < curved.right(curved.challenger).mean()

    shutil.copyfile(tmp_path / "a.jsonl", tmp_path / "fresh.jsonl")
    local.batches.clear()
    assert bench(flags, "fresh")["evolve"] == curved
    assert not local.batches


def test_a_slot_that_a_writer_made_up_stays_text(local, data, tmp_path):
    stage, task = Stage(tmp_path, "local", Setup(lead="Label: ")), tasks.load(data, 1, Setup())
    with stage.budget() as budget:
        arena = Arena(task, stage.setup, stage.model, stage.writer, budget)
        arena.evaluate(arena.genome("Use {{{{mood}}}}."), task.cases[:1])
    (request,) = local.requests
    assert (request.messages[0].text, request.choices[0]) == ("Use {{{ {mood} }}}.", "Label: billing")


def test_writers_wait_for_one_another_and_get_their_own_replies(local):
    broker, replies = Broker(), {}
    front = broker.front(local)

    def job(number):
        for step in range(number):
            request = Request(
                messages=(Message("user", (Text("Go"),)),), max_tokens=9, seed=10 * number + step
            )
            replies[request.seed] = front.complete([request])[0].text

    broker.run([lambda number=number: job(number) for number in (1, 2, 3, 1)], together=4)
    assert [sorted(request.seed for request in batch) for batch in local.batches] == [
        [10, 20, 30],
        [21, 31],
        [32],
    ]
    assert all(text.endswith(f"number {seed}") for seed, text in replies.items())


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--methods oracle", "There is no method 'oracle'"),
        ("--methods few-shot --rows 450", "460 distinct rows, and 490 are needed"),
        ("--methods few-shot --again gepa", "add it to --methods"),
        ("--population absent.toml", "There is no file absent.toml"),
        ("--report", "holds no run"),
    ],
)
def test_bad_flags_get_one_line(bench, local, capsys, flags, said):
    bench(flags, status=2)
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line


@pytest.mark.parametrize("spread", [0.0, 0.03, 0.1])
def test_intervals_cover_the_truth_where_rows_and_seeds_both_vary(spread):
    rng, covered = np.random.default_rng(1), 0
    for _ in range(400):
        chances = rng.uniform(0.3, 0.7, 300) + rng.normal(0, spread, (3, 1))
        found = estimate({"task": dict(enumerate(1.0 * (rng.random((3, 300)) < chances)))}, ["task"])
        covered += abs(found.mean - 0.5) <= found.margin
    assert 0.89 <= covered / 400 <= 0.995


def made(method, task, seed, final, early=None, **fields):
    """Right on the first so many of 100 rows. `early` is the incumbent's that came at 150 calls."""
    counts = {"final": final, "early": early, "biased": final + 10}
    trail = [(0, "seed"), (150, "early"), (700, "final")]
    return Result(
        **{"model": "m", "writer": "m", "calls": 1000, "search_calls": 900, "tokens": 10_000} | fields,
        method=method,
        task=task,
        seed=seed,
        setup=Setup(rows=100),
        test_id=task,
        stopped="",
        trail=[Change(calls=calls, tokens=20 * calls, genome=genome) for calls, genome in trail],
        final="final",
        biased=None if method == "evolve" else "biased",
        marks={name: pack([row < count for row in range(100)]) for name, count in counts.items() if count},
    )


def test_the_report_of_a_partial_benchmark(tmp_path):
    results = Results(tmp_path / "runs.jsonl")
    for result in [
        made("evolve", "a", 1, 80, early=62),
        made("evolve", "a", 2, 80, early=60),
        made("evolve", "b", 1, 50),
        made("gepa", "a", 1, 60),
        made("gepa", "b", 1, 40),
        made("capo", "a", 1, 30),
        made("capo", "b", 1, 56),
        made("mipro", "a", 1, 20),
        made("gepa", "a", 1, 75, writer="large"),
    ]:
        results.put(result)
    text = report.write(results, [200, 400], tmp_path / "plot.svg")
    for line in [
        "| evolve | 80.0 ± 8.0 (2) | 50.0 ± 10.0 (1) | 65.0 ± 6.3 (1) | 1,000 | 900 | 10,000 |",
        "| MIPROv2 | 20.0 ± 8.0 (1) |  |  | 1,000 |",
        "| evolve | +20.0 ± 8.0 (1) over GEPA | -6.0 ± 4.7 (1) over CAPO | +15.0 ± 5.0 (1) over GEPA | +7.0 ±",
        "| +10.0 ± 6.0 (1) over GEPA with bias | -16.0 ± 7.3 (1) over CAPO with bias |",
        "| evolve | a | GEPA, 60.0 | 1,000 | 10,000 | 200 calls, at 61.0 | 150 (15%) | 3,000 (30%) |",
        "| evolve | b | CAPO, 56.0 | 1,000 | 10,000 | not reached (not every checkpoint is scored) |",
        "| large | a | GEPA | 75.0 ± 8.6 (1) | +15.0 ± 7.1 (1) |",
    ]:
        assert line in text
    assert (tmp_path / "runs.md").read_text(encoding="utf-8") == f"{text}\n"
    assert ">MIPROv2<" in (tmp_path / "plot.svg").read_text(encoding="utf-8")
