"""Checking lab values against their spectra: units and row offsets."""
