"""Readers for the file formats of spectrometers."""
