"""Request body parsers with size limits: JSON, NumPy `.npy` and multipart."""
