"""Local calibration: correcting a model's predictions for one lab's instrument, soils and methods."""
