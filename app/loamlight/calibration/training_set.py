"""The training data that all properties of a calibration share: features, kernels and cross-validation groups."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from loamlight.calibration.novelty import NoveltyScorer
from loamlight.calibration.regression.features import BlockScaler, compute_feature_blocks
from loamlight.calibration.regression.kernels import KernelSet, compute_gram_matrices
from loamlight.core.arrays import Float64Array
from loamlight.core.graphs import find_connected_components, find_equal_key_pairs
from loamlight.inference.estimates import add_organic_matter, build_estimate_table
from loamlight.inference.input_validation import AcceptedSamples
from loamlight.lab.results import LabSample
from loamlight.models.model import Model
from loamlight.soil.fitted_scale import compute_fitted_scale_slope, to_fitted_scale
from loamlight.soil.organic_matter import COUNTERPARTS, get_organic_factor
from loamlight.spectra.near_duplicates import cluster_near_duplicates

# If the model lacks a property, its prediction of this proxy is the prior mean.
_PROXY_BY_PROPERTY = {**COUNTERPARTS, "ph_cacl2": "ph_h2o", "ph_kcl": "ph_h2o", "ph_h2o": "ph_cacl2"}
# The square root has an infinite slope at 0.
_MIN_LINEARIZATION_POINT = 1e-6


class CalibrationTrainingSet:
    """The accepted samples of a calibration as arrays.

    Attributes:
        model_outputs: (n_samples, n_model_properties), on the model's fitted scale.
        lab_values: (n_samples,) for each property, in lab units. NaN is a missing value.
        uncalibrated_predictions: (n_samples,) for each model property, in lab units.
        group_indices: (n_samples,): the cross-validation groups. Samples are in one group if they have the same id or
            the same declared group, or are near-duplicates.
        features: (n_samples, n_features), block-scaled. `feature_blocks` are the same columns, split by block.
        shape_features: (n_samples, n_shape_features).
        novelty_scores: (n_samples,), with each group left out in turn.
    """

    def __init__(
        self, model: Model, accepted_samples: AcceptedSamples, samples: list[LabSample], property_names: Collection[str]
    ) -> None:
        """Build the arrays. `samples` has one entry for each row of `accepted_samples`."""
        self.model = model
        self.model_outputs = accepted_samples.outputs.values
        self.sample_ids = [sample.id for sample in samples]
        lab_matrix = np.array([[sample.lab_values.get(name, np.nan) for name in property_names] for sample in samples])
        self.lab_values = dict(zip(property_names, lab_matrix.T, strict=True))

        near_duplicate_clusters = cluster_near_duplicates(accepted_samples.reflectance, lab_matrix).tolist()
        dependent_pairs = [
            *find_equal_key_pairs(self.sample_ids),
            *find_equal_key_pairs([sample.group for sample in samples]),
            *find_equal_key_pairs(near_duplicate_clusters),
        ]
        self.group_indices = find_connected_components(len(samples), dependent_pairs)

        unscaled_blocks = compute_feature_blocks(accepted_samples.reflectance, self.model_outputs)
        self.scaler = BlockScaler.fit(unscaled_blocks)
        self.features = self.scaler.transform(unscaled_blocks)
        self.feature_blocks = self.scaler.split_blocks(self.features)
        self.shape_features = self.scaler.extract_shape_features(self.features)
        gram_matrices = compute_gram_matrices(self.shape_features)
        self.kernels = KernelSet(self.feature_blocks, gram_matrices.matern)
        self.novelty_scores = NoveltyScorer(gram_matrices, self.group_indices).training_scores

        model_table = add_organic_matter(build_estimate_table(model, accepted_samples.outputs))
        self.uncalibrated_predictions = {
            column.name: model_table.estimates[:, index, 0] for index, column in enumerate(model_table.columns)
        }

    def compute_prior_weights(self, name: str, *, is_skewed: bool) -> Float64Array:
        """Compute the (n_model_properties,) weights w for which `model_outputs @ w` is the prior mean of `name`.

        The prior mean is the model's prediction on the calibration's fitted scale, up to a constant. The weights are 0
        if the model predicts neither `name` nor its proxy.
        """
        property_specs = self.model.manifest.properties
        weights = np.zeros(self.model_outputs.shape[1])
        source = name if name in property_specs else _PROXY_BY_PROPERTY.get(name, "")
        if source not in property_specs:
            return weights
        source_index = list(property_specs).index(source)
        # The factor is 1 except between organic carbon and matter, which are fitted on the square-root scale.
        weights[source_index] = to_fitted_scale(get_organic_factor(source, name), True)
        if property_specs[source].skewed != is_skewed:
            # The two scales differ, so linearise the square root, or the square, at the mean output.
            mean_output = max(float(np.abs(self.model_outputs[:, source_index]).mean()), _MIN_LINEARIZATION_POINT)
            if is_skewed:
                mean_on_fitted_scale = float(to_fitted_scale(mean_output, True))
                weights[source_index] *= 1 / compute_fitted_scale_slope(mean_on_fitted_scale)
            else:
                weights[source_index] *= compute_fitted_scale_slope(mean_output)
        return weights

    def list_grouped_sample_ids(self) -> list[list[str]]:
        """Return the sample ids of each cross-validation group that has more than one sample."""
        ids_by_group = defaultdict(list)
        for sample_id, group in zip(self.sample_ids, self.group_indices.tolist(), strict=True):
            ids_by_group[group].append(sample_id)
        return [sample_ids for sample_ids in ids_by_group.values() if len(sample_ids) > 1]
