"""Offline training: builds a model bundle from spectra and their lab values."""
