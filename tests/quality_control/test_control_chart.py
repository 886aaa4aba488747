"""The control rules of a check soil's Shewhart chart."""

import numpy as np

from loamlight.quality_control.control_chart import compute_control_chart


def detect_failures(clay_values):
    """Return, for each scan of a series with the predictions `clay_values`, whether it fails a control rule."""
    series = [
        {"clay": {"value": value, "lower": value - 4, "upper": value + 4, "unit": "%", "calibrated": True}}
        for value in clay_values
    ]
    return [bool(evaluation.failure) for evaluation in compute_control_chart(series).evaluations]


def test_stable_instrument_has_low_false_alarm_rate():
    rng = np.random.default_rng(0)
    assert np.mean([detect_failures(rng.normal(19, 0.5, 40)) for _ in range(100)]) < 0.015


def test_every_scan_fails_after_large_shift():
    # The shift starts before the baseline is complete, so later scans would pass if failed scans were added to it.
    clay_values = np.random.default_rng(0).normal(19, 0.5, 22)
    clay_values[7:] += 4
    assert detect_failures(clay_values) == [False] * 7 + [True] * 15


def test_second_consecutive_scan_beyond_warning_limit_fails():
    baseline_values = [18.5, 19.5] * 5
    assert detect_failures([*baseline_values, 20.6, 20.6])[-2:] == [False, True]


def test_small_deviation_passes_after_zero_variance_baseline():
    assert not any(detect_failures([19] * 10 + [19.3]))
