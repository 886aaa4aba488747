"""Quantile and distribution functions for statistical tests. SciPy is imported on first use, as it takes 0.1 s."""


def compute_t_quantile(probability: float, degrees_of_freedom: int) -> float:
    """Return the `probability` quantile of Student's t distribution."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, probability))


def compute_f_quantile(probability: float, numerator_degrees: int, denominator_degrees: int) -> float:
    """Return the `probability` quantile of the F distribution with the given degrees of freedom."""
    from scipy.special import fdtri

    return float(fdtri(numerator_degrees, denominator_degrees, probability))


def compute_binomial_cdf(success_count: int, trial_count: int, success_probability: float) -> float:
    """Return the probability of at most `success_count` successes in `trial_count` independent trials."""
    from scipy.special import bdtr

    return float(bdtr(success_count, trial_count, success_probability))
