"""Plots, and the HTML and CSV reports of the `compare` and `analyze` commands."""
