"""Monitoring instruments with white references and check soils."""
