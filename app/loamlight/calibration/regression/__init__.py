"""The regression methods that a calibration uses: features, kernels, a Gaussian process and kernel regression."""
