"""The prediction pipeline: `predict_samples`, its stages and result types, and accuracy statistics."""
