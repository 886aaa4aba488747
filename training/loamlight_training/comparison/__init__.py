"""The papers' experiments: networks against baselines, sensitive band selection, and the effect of EPO."""
