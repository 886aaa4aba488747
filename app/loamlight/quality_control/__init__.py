"""Statistical quality control of an instrument."""
