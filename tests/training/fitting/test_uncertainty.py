"""The split-conformal quantile that scales the prediction intervals."""

import pytest
import torch

from loamlight_training.fitting.uncertainty import compute_conformal_quantile

SCORES = torch.arange(100.0, 0, -1)


@pytest.mark.parametrize(
    ("rows_per_group", "expected_quantile"),
    [pytest.param(1, 91, id="100-groups"), pytest.param(5, 95, id="20-groups")],
)
def test_conformal_quantile_has_finite_sample_correction_for_group_count(rows_per_group, expected_quantile):
    assert compute_conformal_quantile(SCORES, torch.arange(100) // rows_per_group) == expected_quantile


def test_conformal_quantile_is_at_least_1_with_too_few_groups():
    # With 5 groups, the level 0.9 * 6 / 5 exceeds 1. The largest score is 0.5.
    assert compute_conformal_quantile(SCORES / 200, torch.arange(100) // 20) == 1
