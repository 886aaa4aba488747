"""Soil properties: their names, units, limits and fitted scale, organic matter conversion, and texture classes."""
