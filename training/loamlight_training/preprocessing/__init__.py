"""The second stage of spectral preprocessing: PyTorch modules that are exported as part of the model graph."""
