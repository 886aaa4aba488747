"""Calibration transfer from the primary instrument, which scanned the training samples, to secondary instruments."""
