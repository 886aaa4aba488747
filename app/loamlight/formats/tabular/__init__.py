"""Readers for tables of spectra: the layout is inferred first, and then applied."""
