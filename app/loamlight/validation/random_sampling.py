"""Drawing a reproducible random sample for a validation."""

import hashlib
from collections.abc import Collection, Iterable

import numpy as np


def draw_random_samples(sample_ids: Iterable[str], count: int, excluded_ids: Collection[str] = ()) -> list[str]:
    """Draw a simple random sample of up to `count` ids without replacement, skipping `excluded_ids`.

    The seed is a hash of `sample_ids`, so repeating the draw cannot produce a more favourable sample.
    """
    population = sorted(set(sample_ids))
    seed = hashlib.sha256("\0".join(population).encode(errors="replace")).digest()
    shuffled_ids = (population[index] for index in np.random.default_rng(list(seed)).permutation(len(population)))
    return [sample_id for sample_id in shuffled_ids if sample_id not in excluded_ids][:count]
