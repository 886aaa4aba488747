"""Validating a calibration or a model against independent lab results: statistics, grades and corrected means."""
