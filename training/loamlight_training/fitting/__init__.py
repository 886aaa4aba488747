"""Training of the ensemble members, the applicability domain and the prediction intervals."""
