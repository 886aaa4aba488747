"""Predicting and logging batches."""
