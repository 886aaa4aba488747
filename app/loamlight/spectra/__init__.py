"""Scans, wavelength grids, and the NumPy stage of preprocessing, which training and serving share."""
