import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from evolve.gate import power
from evolve.gate.significance import compare, interval, sign_flip
from fitness.answers import AnswerFormat, Reading
from fitness.base import Record
from fitness.labels.metrics import MacroF1
from tests import support
from tests.gate.helpers import ACCURACY


def paired(fixed, broken, same=0, cases=None):
    old = [0] * fixed + [1] * broken + [1] * same
    new = [1] * fixed + [0] * broken + [1] * same
    cases = cases or support.cases(len(old))
    return [[Record(case, score) for case, score in zip(cases, own, strict=True)] for own in (old, new)]


def exact(fixed, broken):
    return binomtest(fixed, fixed + broken, alternative="greater").pvalue


@pytest.mark.parametrize(
    ("fixed", "broken"), [(8, 0), (7, 0), (63, 27), (27, 63), (1, 1), (0, 5), (900, 800)]
)
def test_right_or_wrong_scores_get_the_exact_one_sided_test(fixed, broken):
    found = compare(ACCURACY, *paired(fixed, broken, 50), alpha=0.005, seed=0)
    assert found.p_value == pytest.approx(exact(fixed, broken), rel=1e-9)
    assert found.gain == pytest.approx((fixed - broken) / (fixed + broken + 50))
    assert found.low < found.gain < found.high


def test_equal_answers_prove_nothing_and_still_get_an_interval():
    found = compare(ACCURACY, *paired(0, 0, 40), alpha=0.005, seed=0)
    assert found.p_value == 1
    assert found.high == -found.low == pytest.approx(1.96 * 2**0.5 / 42, rel=1e-3)


def test_a_group_counts_as_one_observation():
    cases = [replace(case, groups=(str(n // 10),)) for n, case in enumerate(support.cases(40))]
    grouped = compare(ACCURACY, *paired(30, 0, 10, cases), alpha=0.005, seed=0)
    assert grouped.p_value == pytest.approx(0.5**3)
    assert grouped.low < 0


@pytest.mark.parametrize("scale", [1, 1 / 3, 1e6 / 3])
def test_gains_of_any_size_agree_with_trying_every_sign(scale):
    gains = np.array([3, 1, 2, 2, -1, 4, 1, -2, 3, 1, 0])
    sums = [gains @ signs for signs in itertools.product((1, -1), repeat=len(gains))]
    found = sign_flip(gains * float(scale), 0.005, np.random.default_rng(0))
    assert found == pytest.approx(np.mean(np.array(sums) >= gains.sum()), rel=1e-9 if scale == 1 else 0.15)


def test_the_interval_for_a_gain_covers_the_truth_95_times_in_100():
    rng = np.random.default_rng(0)
    found = [
        compare(ACCURACY, *paired(*rng.multinomial(60, [0.21, 0.09, 0.7])), alpha=0.005, seed=0)
        for _ in range(400)
    ]
    assert 0.93 <= np.mean([one.low <= 0.12 <= one.high for one in found]) <= 0.98


def test_a_score_of_its_own_gets_wilsons_interval():
    expected = binomtest(30, 40).proportion_ci(method="wilson")
    assert interval(ACCURACY, paired(30, 10)[1]) == pytest.approx(tuple(expected), abs=1e-6)


def test_macro_f1_is_tested_as_macro_f1_and_not_as_accuracy():
    fitness = MacroF1("macro_f1", AnswerFormat(kind="label", choices=("common", "rare")))
    truth = ["rare"] * 12 + ["common"] * 108
    cases = [replace(case, outcome=label) for case, label in zip(support.cases(120), truth, strict=True)]
    old, new = (
        [Record(c, float(c.outcome == a), reading=Reading(a)) for c, a in zip(cases, answers, strict=True)]
        for answers in (["common"] * 120, ["rare"] * 24 + ["common"] * 96)
    )
    found = compare(fitness, old, new, alpha=0.005, seed=0)
    assert sum(record.score for record in old) == sum(record.score for record in new)
    assert (found.champion, found.challenger) == pytest.approx((9 / 19, (2 / 3 + 16 / 17) / 2))
    assert found.p_value < 0.02
    assert found.low > 0
    assert compare(fitness, new, old, alpha=0.005, seed=0).p_value > 0.9


def test_power_is_the_share_of_samples_that_the_exact_test_passes():
    draws = np.random.default_rng(0).multinomial(120, [0.25, 0.05, 0.7], 1500)
    passes = [sign_flip(np.repeat([1.0, -1.0, 0.0], draw), 0.005, None) <= 0.005 for draw in draws]
    assert power.power(120, 0.2, 0.3, 0.005) == pytest.approx(np.mean(passes), abs=0.025)


def test_the_published_power_figures():
    assert [power.detectable(n, 0.005) for n in (7, 36, 100, 300, 1000)] == [None, 0.29, 0.19, 0.11, 0.06]
    assert power.fewest_cases(0.005) == 8
    needed = power.cases_needed(0.12, 0.3, 0.005)
    assert power.power(needed - 1, 0.12, 0.3, 0.005) < 0.8 <= power.power(needed, 0.12, 0.3, 0.005)
