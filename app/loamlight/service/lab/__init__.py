"""Importing lab results, and matching them to logged samples."""
