"""Creating, storing and resolving calibrations."""
