import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from evolve import InputError, Workspace
from tests import support


@pytest.fixture
def workspace(make_workspace, monkeypatch, tmp_path):
    """Opened from outside, where no workspace could be found."""
    root = make_workspace(support.rows(200), calls=400).root
    monkeypatch.chdir(tmp_path)
    return Workspace(root)


def test_a_dataframe_gives_the_command_lines_run(workspace, make_workspace, model, evolve, capsys, tmp_path):
    async def cell():
        workspace.add("frame", pd.DataFrame(support.rows(200)), prompt=support.SEED, inputs="text")
        return workspace.run("frame", population="test", seed=3)

    result = asyncio.run(cell())
    printed = capsys.readouterr()
    assert (printed.out, "generation 1" in printed.err) == ("", True)
    assert list(tmp_path.iterdir()) == [workspace.root]
    assert Path.cwd() == tmp_path
    assert result.history.generation.tolist() == list(range(len(result.history)))
    assert result.history.best_score.iloc[-1] > result.history.best_score.iloc[0]
    assert result.calls == len(model.requests)
    assert repr(result).splitlines()[1] == result.verdict

    make_workspace(support.rows(200), calls=400, name="other")
    command = evolve("run --population test --seed 3 --json").json
    assert json.loads(json.dumps(result.to_dict())) == command | {"module": "frame", "run_id": result.run_id}


def test_an_interrupted_call_resumes(workspace, model, capsys):
    def interrupted(messages):
        if len(model.requests) > 90:
            model.requests.pop()
            raise KeyboardInterrupt
        return support.answer(messages)

    model.reply = interrupted
    with pytest.raises(KeyboardInterrupt):
        workspace.run("tickets", population="test")
    model.reply = support.answer
    assert workspace.run("tickets", population="test").calls == len(model.requests)
    assert "Resuming run" in capsys.readouterr().err


def test_a_dry_run_sends_nothing(workspace, model, evolve, monkeypatch):
    seen = workspace.run("tickets", population="test", max_calls=300, dry_run=True)
    monkeypatch.chdir(workspace.root)
    assert seen.to_dict() == evolve("run --population test --max-calls 300 --dry-run --json").json
    assert (seen.expected_calls, model.requests) == (300, [])


def test_init_and_a_path(tmp_path):
    workspace = Workspace.init(tmp_path / "new")
    added = workspace.add("tickets", str(support.write_csv(tmp_path / "rows.csv", support.rows(40))))
    assert (added.created, added.rows) == (True, 40)
    assert "Splits: 16 feedback, 12 selection, 12 holdout." in repr(added)
    assert Workspace.init(tmp_path / "new").add("tickets", pd.DataFrame(support.rows(44))).created is False


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([{"text": "a"}], {}, "give a pandas DataFrame"),
        ("rows.csv", {"lable": "x"}, "no option `lable`"),
        ("rows.csv", {"dates": "european"}, "day-first"),
        ("rows.csv", {"prompt": Path("prompt.md")}, "the prompt's text"),
        ("missing.csv", {}, r"missing\.csv"),
    ],
)
def test_bad_input(workspace, data, options, message):
    with pytest.raises(InputError, match=message):
        workspace.add("more", data, **options)


def test_importing_is_light_and_no_submodule_hides_a_name():
    code = """
import sys, evolve
assert [name for name in sys.modules if name.startswith(("evolve.", "pydantic"))] == []
import evolve.workspace.folder
assert evolve.Workspace.__module__ == "evolve.api"
assert not {"pandas", "mlflow", "dspy", "torch"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr == ""
