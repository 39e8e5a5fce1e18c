import subprocess
import sys

import numpy as np
import pytest

from widemargin.boosting.rules import RULES, Discrete, Gentle, Logit, Real

POSITIVE = np.array([1, 1, 1, 0, 0, 0, 1, 1, 1, 0], bool)
SIGNS = np.where(POSITIVE, 1, -1)


def leaves_of(threshold):
    return (np.arange(10) > threshold).astype(int)


def test_discrete_follows_the_textbook():
    rule = Discrete(POSITIVE)
    for threshold, error, half_log_odds in [(2.5, 3 / 10, 0.4236), (8.5, 3 / 14, 0.6496), (5.5, 2 / 11, 0.7520)]:
        values = rule.leaf_values(leaves_of(threshold), 2)
        outputs = values[leaves_of(threshold)]
        assert rule.error(outputs) == pytest.approx(error)
        assert abs(values) / 2 == pytest.approx([half_log_odds] * 2, abs=1e-4)
        rule.update(outputs)
        assert rule.error(outputs) == pytest.approx(0.5)


def test_first_leaves():
    # Left of 4.5 three of five are positive, and so are they on the right; left of 3.5 it is three of four.
    assert Real(POSITIVE).leaf_values(leaves_of(3.5), 2) == pytest.approx([np.log(3) / 2, 0])
    assert Gentle(POSITIVE).leaf_values(leaves_of(3.5), 2) == pytest.approx([0.5, 0])
    assert Logit(POSITIVE).leaf_values(leaves_of(3.5), 2) == pytest.approx([1, 0])
    assert Gentle(POSITIVE).leaf_values(leaves_of(3.5), 3, active=POSITIVE) == pytest.approx([1, 1, 0])


@pytest.mark.parametrize("kind", [Real, Gentle])
def test_weights_are_the_exponential_loss(kind):
    rule, steps = kind(POSITIVE), np.random.default_rng(0).normal(size=(3, 10))
    for outputs in steps:
        rule.update(outputs)
    losses = np.exp(-SIGNS * steps.sum(axis=0))
    assert rule.weights == pytest.approx(losses / losses.sum())


def test_logit_takes_newton_steps():
    rule, log_odds = Logit(POSITIVE), np.linspace(-4, 4, 10)
    rule.update(log_odds)
    p = 1 / (1 + np.exp(-log_odds))
    assert rule.weights == pytest.approx(p * (1 - p) / (p * (1 - p)).sum())
    assert rule.targets == pytest.approx(np.clip((POSITIVE - p) / (p * (1 - p)), -10, 10))


@pytest.mark.parametrize("kind", RULES.values())
def test_huge_outputs_leave_the_weights_finite(kind):
    rule = kind(POSITIVE)
    for sign in (1, -1):
        rule.update(sign * np.linspace(-5000, 5000, 10))
    assert rule.weights.sum() == pytest.approx(1)


def test_split_scores_rank_as_the_errors_do():
    p_left, m_left = np.random.default_rng(0).uniform(0, 0.5, (2, 50))
    p_right, m_right = 0.5 - p_left, 0.5 - m_left
    sums = p_left + m_left, p_left - m_left, p_right + m_right, p_right - m_right
    assert (1 - Discrete.split_score(*sums)) / 2 == pytest.approx(np.minimum(m_left + p_right, p_left + m_right))
    purity = (p_left**2 + m_left**2) / sums[0] + (p_right**2 + m_right**2) / sums[2]
    assert (1 + Real.split_score(*sums)) / 2 == pytest.approx(purity)


def test_trimming_drops_the_lightest():
    rule = Gentle([True] * 5, [1, 2, 3, 44, 50])
    assert rule.heaviest(0.95).tolist() == [False, False, False, True, True]
    assert rule.heaviest(1).all()
    assert Gentle(POSITIVE).heaviest(0.5).all()


def test_rules_load_without_scikit_learn():
    code = "import sys, widemargin.boosting.rules; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
