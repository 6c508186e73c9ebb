from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitness.domain import ReadOptions
from fitness.errors import InputError
from fitness.labels import DOMAIN

DATA = Path(__file__).parents[3].parent / "shared" / "data"


class Module:
    def __init__(self, folder):
        self.source, self.target = folder / "new.csv", folder / "module" / "cases.csv"
        self.settings = {}

    def add(self, content, **options):
        if isinstance(content, str):
            self.source.write_text(content, encoding="utf-8")
            content = self.source
        summary = DOMAIN.add(content, self.target, self.settings, ReadOptions(**options))
        self.settings = self.settings or dict(summary.settings)
        return summary

    def load(self, **keys):
        return DOMAIN.load(self.target, self.settings | keys, resolve=None)

    def outcomes(self):
        return [(*case.inputs.values(), case.outcome) for case in self.load().cases]


@pytest.fixture
def module(tmp_path):
    return Module(tmp_path)


def test_other_columns_never_reach_the_inputs(module):
    summary = module.add("No, Text ,LABEL,solution\n007,Where is it?,Delivery,wait\n8,NA,pin,\n")
    assert summary.settings == {"inputs": ["text"], "answer": "label", "metric": "accuracy"}
    assert summary.facts["columns"] == ["No", "Text", "LABEL", "solution"]
    case = module.load().cases[0]
    assert (case.inputs, case.outcome, case.stratum) == ({"text": "Where is it?"}, "Delivery", "Delivery")
    assert case.extra == {"No": "007", "solution": "wait"}


def test_an_id_never_changes(module):
    # Stored splits depend on this value.
    module.add("text,label\nI am still waiting on my card?,a\n")
    assert module.load().cases[0].id == "62682ff32e5880ae"


def test_duplicates_contradictions_and_unlabelled_rows_are_accounted_for(module):
    content = 'text,label\nHello there,pin\n"hello,  THERE!", PIN\nHello there,lost\nlater,\n,pin\n1.5,pin\n15,pin\n'
    summary = module.add(content)
    counts = {
        key: summary.facts[key] for key in ("rows", "duplicates", "contradictions", "unlabelled", "empty")
    }
    assert counts == {"rows": 7, "duplicates": 1, "contradictions": 1, "unlabelled": 1, "empty": 1}
    assert summary.facts["labels"] == {"lost": 1, "pin": 4}
    assert module.target.read_text() == content
    dataset = module.load()
    first, second, *others = dataset.cases
    assert (second.id, second.groups) == (f"{first.id}~2", first.groups)
    assert len({case.groups for case in others}) == 2
    assert dataset.answer.choices == ("lost", "pin")
    assert "1 unlabelled row (row 5)" in dataset.notes[0]
    assert "1 contradicting duplicate (row 4). The first contradicts row 2" in dataset.notes[-1]


@pytest.mark.parametrize(
    ("answers", "metric"),
    [
        ([0, 1, 1.0, 0], "accuracy"),
        ([1, 2, 3, 4, 5], "accuracy"),
        ([10, 20, 30] * 5, "accuracy"),
        (list(range(77)) * 3, "accuracy"),
        ([72, 10, 5, 42, 624, 10], "numeric"),
        ([0.5, 1.25, 7], "numeric"),
        (["a", "b", "c"], "accuracy"),
        ([f"city {n}" for n in range(30)], "exact"),
    ],
)
def test_labels_are_told_from_open_answers(answers, metric):
    frame = pd.DataFrame({"question": [f"q{n}" for n in range(len(answers))], "answer": answers})
    assert DOMAIN.check(frame, ReadOptions()).settings["metric"] == metric


def test_times_and_numbers_are_stored_so_that_they_need_no_options(module):
    content = "date;text;label\n01/02/2024;a;1.234\n02/02/2024;b;7\nsoon;c;\n"
    with pytest.raises(InputError, match="--dates day-first"):
        module.add(content)
    assert not module.target.exists()
    summary = module.add(content, dates="day-first", decimal="comma")
    assert any("Dated by the column 'date'" in line for line in summary.lines)
    case = module.load().cases[0]
    assert (case.time, case.outcome, case.stratum) == (datetime(2024, 2, 1, tzinfo=UTC), "1234", "")
    assert "soon,c," in module.target.read_text()


def test_a_found_time_column_with_holes_is_not_used_and_a_named_one_is_refused(module):
    content = "text,label,date\na,x,2024-01-01\nb,y,\n"
    with pytest.raises(InputError, match=r"new\.csv, row 3.*--drop-invalid"):
        module.add(content, time="date")
    summary = module.add(content)
    assert "time" not in summary.settings
    assert any("'date' is not used" in line for line in summary.lines)


def test_declared_columns(module):
    module.add(
        "key,subject,body,kind,hot,user,vital,at,closed\n"
        "t1,Card,Gone,lost,yes,Ann,x,2024-01-01 10:00,2024-01-03\n"
        "t2,PIN,Forgot,pin,,ann,,2024-01-02 10:00,2024-01-02\n",
        inputs=("subject", "body"),
        answer={"category": "kind", "urgent": "hot"},
        **{"id": "key", "group": "user", "critical": "vital", "time": "at", "known_at": "closed"},
    )
    assert module.settings["answer_kind"] == {"category": "label", "urgent": "label"}
    first, second = module.load().cases
    assert (first.id, first.stratum, first.critical, second.critical) == ("t1", "lost", True, False)
    assert (first.outcome, second.outcome) == ({"category": "lost", "urgent": "yes"}, {"category": "pin"})
    assert (first.known_at, second.known_at) == (datetime(2024, 1, 3, tzinfo=UTC), second.time)
    assert len(set(first.groups) & set(second.groups)) == 1


def test_a_judge_needs_no_answers(module):
    module.add("text\nWrite a poem; be brief\nSum this up\n", metric="judge")
    assert module.outcomes() == [("Write a poem; be brief", None), ("Sum this up", None)]
    assert module.load().answer.kind == "text"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("subject,body,label\na,b,c\n", {}, "columns subject, body, label.*--inputs"),
        ("text,team,mood\na,b,c\n", {}, "columns text, team, mood.*--label"),
        ("text,label\na,b\n", {"label": "lable"}, "no column 'lable' .did you mean 'label'"),
        (
            "text,label\na,b\n",
            {"inputs": ("text", "label"), "label": "label"},
            "both an input and the answer",
        ),
        ("text,label,label\na,b,c\n", {"label": "label"}, "more than one column"),
        ("text,label\na,\n", {}, "'label' is empty"),
        ("text,label\na,1.5\nb,7\nc,81\nd,n/a\n", {}, "row 5: 'n/a' in 'label' is not a number"),
        ("id,text,label\n1,a,x\n1,b,y\n", {"id": "id"}, "row 3.*id of an earlier"),
        ("text,label,c\na,x,maybe\n", {"critical": "c"}, "row 2.*neither yes nor no"),
    ],
)
def test_an_unclear_file_is_refused_with_the_remedy(module, content, options, message):
    with pytest.raises(InputError, match=message):
        module.add(content, **options)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"input": ["text"]}, "unknown key 'input'. Did you mean 'inputs'"),
        ({"metric": "acuracy"}, "did you mean 'accuracy'"),
        ({"answer": 3}, "answer must be a column"),
        ({"time": "day"}, 'no column .day.*time = "COLUMN" in module.toml'),
    ],
)
def test_bad_keys_are_refused(module, keys, message):
    module.add("text,label\na,b\n")
    with pytest.raises(InputError, match=message):
        module.load(**keys)


def test_adding_merges_corrects_and_keeps_ids(module):
    module.add("text,label,note\nfirst,pin,a\nsecond,lost,b\nthird,,c\n")
    ids = [case.id for case in module.load().cases]
    more = "LABEL;Source;Text\nPIN;web;fourth\nPin;;Second.\nlost;;third\n;;first\n"
    summary = module.add(more)
    assert (summary.facts["added"], summary.facts["corrected"]) == (1, 1)
    assert "Corrected 1 answer (row 3); row 3 changes 'lost' to 'pin'." in summary.lines
    merged = "text,label,note,Source\nfirst,pin,a,\nsecond,pin,b,\nthird,lost,c,\nfourth,pin,,web\n"
    assert module.target.read_text() == merged
    assert [case.id for case in module.load().cases[:2]] == ids
    again = module.add(more)
    assert (again.facts["added"], again.facts["corrected"], module.target.read_text()) == (0, 0, merged)


def test_a_later_file_may_name_its_columns_differently_but_not_change_the_module(module):
    module.add("text,label\na,x\n")
    module.add("message,category\nb,y\n")
    module.add("what,team,mood\nc,x,glad\n", inputs=("what",), label="team")
    assert module.outcomes() == [("a", "x"), ("b", "y"), ("c", "x")]
    with pytest.raises(InputError, match='set metric = "exact" in its module'):
        module.add("text,label\nd,x\n", metric="exact")


def test_with_ids_a_corrected_text_stays_the_same_case(module):
    module.add("id,text,label\n7,helo,x\n", id="id")
    module.add("id,text,label\n7,hello,y\n")
    assert [(case.id, case.inputs["text"], case.outcome) for case in module.load().cases] == [
        ("7", "hello", "y")
    ]


def test_a_file_saved_again_by_a_spreadsheet_gives_the_same_cases(module):
    module.add("text,label,date\nЩ,1.5,2024-02-01\n=A1,27,2024-02-03\n")
    before = module.load().cases
    module.target.write_bytes(
        "text;label;date\r\nЩ;1,5;01.02.2024\r\n'=A1;27;03.02.2024\r\n".encode("cp1251")
    )
    with pytest.raises(InputError, match=r'dates = "day-first" in module\.toml'):
        module.load()
    module.settings |= {"dates": "day-first", "encoding": "cp1251", "decimal": "comma"}
    module.add("text,label,date\nc,2.25,2024-03-01\n")
    *after, new = module.load().cases
    assert [(c.id, c.inputs, c.outcome) for c in after] == [(c.id, c.inputs, c.outcome) for c in before]
    assert new.outcome == "2.25"


ROWS = st.lists(
    st.tuples(st.sampled_from(["a", "A!", "b", "c", ""]), st.sampled_from(["x", "X", "y", "z", ""]))
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(first=ROWS, second=ROWS)
def test_the_later_file_wins_and_adding_it_twice_changes_nothing(tmp_path_factory, first, second):
    module = Module(tmp_path_factory.mktemp("merge"))
    expected = {}
    for rows in ([("d", "x"), *first], [("d", "x"), *second]):
        frame = pd.DataFrame(rows, columns=["text", "label"])
        module.add(frame)
        labelled = [(text[0].lower(), label.lower()) for text, label in rows if text and label]
        expected |= {key: {label for text, label in labelled if text == key} for key, _ in labelled}
        stored = module.target.read_bytes()
        module.add(frame)
        assert module.target.read_bytes() == stored
    found = sorted((text[0].lower(), label.lower()) for text, label in module.outcomes())
    assert found == sorted((text, label) for text, labels in expected.items() for label in labels)


@pytest.mark.skipif(not DATA.exists(), reason="the real data is not beside the checkout")
@pytest.mark.parametrize(
    ("file", "rows", "labels", "keys"),
    [
        ("labels/banking6.csv", 746, 6, {"metric": "accuracy"}),
        ("labels/gsm8k.csv", 3000, 0, {"metric": "numeric"}),
        ("sky/geipan.csv", 933, 7, {"metric": "accuracy", "time": "date"}),
    ],
)
def test_real_files_need_no_options(module, file, rows, labels, keys):
    summary = module.add(DATA / file)
    assert (summary.facts["rows"], len(summary.facts["labels"])) == (rows, labels)
    assert summary.settings == {"inputs": ["text"], "answer": "label", **keys}
    assert {case.inputs["text"] for case in module.load().cases} <= set(pd.read_csv(DATA / file).text)
