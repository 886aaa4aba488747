"""Validations, the grades that result from them, and corrected batch means."""
