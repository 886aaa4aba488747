"""The shipped models' predictions and intervals on the real soil spectra of the reference data."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.api_requests import get_message_codes, predict_via_api
from tests.support.calibration_requests import get_prediction_array
from tests.support.reference_data import load_reference_table
from tests.support.synthetic_spectra import MODEL_NAMES, WAVELENGTHS_NM

COVERAGE_PROPERTIES = ("clay", "ph_h2o", "oc", "cec", "k_total")
ARTIFACTS = [
    "noisy edges",
    "noise",
    "steps at usual splices",
    "step at unusual splice",
    "small spike",
    "large spike",
    "noisy water bands",
    "missing water bands",
    "zeroed water bands",
]
# By (artifact, band spacing in nm). In each of these cases, 1 of the 183 spectra is rejected as `not_soil`.
# Every other case must have no rejection.
MAX_REJECTED_COUNTS = {("noisy edges", 10): 2, ("noisy water bands", 10): 2}
SHORT_RANGES_NM = [(1350, 2500), (900, 1700), (1350, 2150), (350, 1075), (430, 2150)]


def compute_coverage(results, lab_values, property_names=COVERAGE_PROPERTIES):
    """Return the fraction of the intervals that contain their lab value, among those that have one."""
    is_covered = []
    for index, result in enumerate(results):
        predictions = result["predictions"] or {}
        for name in property_names:
            lab_value = lab_values[name][index]
            if name in predictions and not np.isnan(lab_value):
                is_covered.append(predictions[name]["lower"] <= lab_value <= predictions[name]["upper"])
    return np.mean(is_covered)


def compute_status_fraction(results, status):
    return np.mean([result["status"] == status for result in results])


def get_interval_width(prediction):
    return prediction["upper"] - prediction["lower"]


def select_rows(library, rows):
    """Return the spectra and the lab values of `library` at `rows`, which is a slice or a mask."""
    return library.spectra[rows], {name: values[rows] for name, values in library.lab_values.items()}


def resample_spectra(spectra, source_nm, target_nm):
    return np.array([np.interp(target_nm, source_nm, spectrum) for spectrum in spectra])


@pytest.fixture(scope="module")
def library(reference_data_directory):
    """The test split of the spectral library."""
    wavelengths_nm, spectra, lab_values = load_reference_table(reference_data_directory / "library.parquet", "test")
    return SimpleNamespace(wavelengths_nm=wavelengths_nm, spectra=spectra, lab_values=lab_values)


@pytest.fixture(scope="module")
def baseline_results(shared_client, library):
    """The default model's results for the unmodified spectra of `library`."""
    return predict_via_api(shared_client, *library.spectra, wavelengths=library.wavelengths_nm)["results"]


class TestLibrarySoils:
    @pytest.fixture(scope="class", params=MODEL_NAMES)
    @classmethod
    def batch(cls, request, shared_client, library):
        return predict_via_api(shared_client, *library.spectra, wavelengths=library.wavelengths_nm, model=request.param)

    def test_most_have_status_ok(self, batch):
        assert compute_status_fraction(batch["results"], "ok") > 0.9

    def test_few_are_rejected(self, batch):
        assert compute_status_fraction(batch["results"], "rejected") < 0.01

    def test_interval_coverage_is_near_nominal(self, batch, library):
        # The intervals of `default` are fitted for other labs, so they are conservative for the library's own lab.
        max_coverage = 0.995 if batch["model"]["name"] == "default" else 0.94
        assert 0.86 < compute_coverage(batch["results"], library.lab_values) < max_coverage


def add_artifact(artifact, wavelengths_nm, spectra):
    """Return a copy of `spectra` with one of `ARTIFACTS`."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=spectra.shape)
    small_spike_mask = wavelengths_nm == rng.choice(wavelengths_nm, (len(spectra), 1))
    large_spike_mask = wavelengths_nm == rng.choice(wavelengths_nm, (len(spectra), 1))
    edge_mask = (wavelengths_nm < 450) | (wavelengths_nm > 2380)
    water_mask = (abs(wavelengths_nm - 1390) < 40) | (abs(wavelengths_nm - 1880) < 70)
    spectra_by_artifact = {
        "noisy edges": spectra + 0.02 * noise * edge_mask,
        "noise": spectra + 0.003 * noise,
        "steps at usual splices": spectra + 0.02 * (wavelengths_nm <= 1000) - 0.02 * (wavelengths_nm > 1830),
        "step at unusual splice": spectra + 0.02 * (wavelengths_nm > 1770),
        "small spike": spectra + 0.04 * small_spike_mask,
        "large spike": spectra + 0.4 * large_spike_mask,
        "noisy water bands": spectra + 0.3 * noise * water_mask,
        "missing water bands": np.where(water_mask, np.nan, spectra),
        "zeroed water bands": np.where(water_mask, 0, spectra),
    }
    return spectra_by_artifact[artifact]


@pytest.mark.parametrize("step_nm", [1, 10], ids=["1 nm", "10 nm"])
@pytest.mark.parametrize("artifact", ARTIFACTS)
def test_spectra_with_artifact_get_intervals_that_cover_lab_values(shared_client, library, artifact, step_nm):
    spectra, lab_values = select_rows(library, slice(None, None, 4))
    wavelengths_nm = WAVELENGTHS_NM[::step_nm]
    spectra = add_artifact(artifact, wavelengths_nm, resample_spectra(spectra, library.wavelengths_nm, wavelengths_nm))

    results = predict_via_api(shared_client, *spectra, wavelengths=wavelengths_nm)["results"]

    rejection_codes = [get_message_codes(result)[0] for result in results if result["status"] == "rejected"]
    assert len(rejection_codes) <= MAX_REJECTED_COUNTS.get((artifact, step_nm), 0)
    # The measured coverage is between 0.95 and 0.99 in every case.
    assert compute_coverage(results, lab_values) > 0.9


class TestMoisture:
    @pytest.fixture(scope="class")
    @classmethod
    def results_by_state(cls, shared_client, reference_data_directory):
        """The results for the "dry" and the "wet" scans of the same soils, in the same order."""
        _, spectra, columns = load_reference_table(reference_data_directory / "moisture.parquet", "test")
        soil_order = np.argsort(columns["group"], kind="stable")
        spectra = spectra[soil_order]
        states = columns["state"][soil_order]
        return {state: predict_via_api(shared_client, *spectra[states == state])["results"] for state in ("dry", "wet")}

    def test_every_wet_soil_is_flagged_moist(self, results_by_state):
        assert {get_message_codes(result)[0] for result in results_by_state["wet"]} == {"moist"}

    def test_few_dry_soils_are_flagged_moist(self, results_by_state):
        assert sum("moist" in get_message_codes(result) for result in results_by_state["dry"]) <= 2

    def test_wet_cec_is_close_to_dry_cec(self, results_by_state):
        dry_cec = get_prediction_array(results_by_state["dry"], "cec")
        wet_cec = get_prediction_array(results_by_state["wet"], "cec")
        rms_difference = np.sqrt(np.mean((wet_cec - dry_cec) ** 2))
        assert rms_difference < 0.7 * dry_cec.std()


class TestEquivalentSpectra:
    @pytest.fixture(scope="class", params=["1 nm grid", "5 nm grid", "one missing band"])
    @classmethod
    def result_pairs(cls, request, shared_client, library, baseline_results):
        """(result for the original spectrum, result for the modified spectrum) for every third soil."""
        grids_nm = {
            "1 nm grid": WAVELENGTHS_NM,
            "5 nm grid": WAVELENGTHS_NM[::5],
            "one missing band": library.wavelengths_nm,
        }
        wavelengths_nm = grids_nm[request.param]
        spectra = resample_spectra(library.spectra[::3], library.wavelengths_nm, wavelengths_nm)
        if request.param == "one missing band":
            row_indices = np.arange(len(spectra))
            spectra[row_indices, row_indices % len(wavelengths_nm)] = np.nan
        results = predict_via_api(shared_client, *spectra, wavelengths=wavelengths_nm)["results"]
        return list(zip(baseline_results[::3], results, strict=True))

    def test_status_rarely_changes(self, result_pairs):
        assert np.mean([original["status"] != modified["status"] for original, modified in result_pairs]) < 0.03

    def test_values_change_by_small_fraction_of_interval(self, result_pairs):
        relative_changes = []
        for original, modified in result_pairs:
            original_predictions = original["predictions"] or {}
            modified_predictions = modified["predictions"] or {}
            for name in original_predictions.keys() & modified_predictions.keys():
                change = abs(original_predictions[name]["value"] - modified_predictions[name]["value"])
                relative_changes.append(change / get_interval_width(original_predictions[name]))
        assert np.mean(relative_changes) < 0.02


class TestShortRange:
    @pytest.fixture(scope="class", params=SHORT_RANGES_NM, ids=lambda range_nm: "{}-{} nm".format(*range_nm))
    @classmethod
    def short_range(cls, request, shared_client, library, baseline_results):
        """The results for every second soil on one range, and its (full range, short range) predictions."""
        low_nm, high_nm = request.param
        spectra, lab_values = select_rows(library, slice(None, None, 2))
        band_mask = (low_nm <= library.wavelengths_nm) & (library.wavelengths_nm <= high_nm)
        results = predict_via_api(
            shared_client, *spectra[:, band_mask], wavelengths=library.wavelengths_nm[band_mask], quantity="reflectance"
        )["results"]
        prediction_pairs = [
            (full_result["predictions"], short_result["predictions"])
            for full_result, short_result in zip(baseline_results[::2], results, strict=True)
            if full_result["predictions"] and short_result["predictions"]
        ]
        return SimpleNamespace(
            low_nm=low_nm, high_nm=high_nm, results=results, lab_values=lab_values, prediction_pairs=prediction_pairs
        )

    def test_nearly_all_soils_are_predicted(self, short_range):
        assert len(short_range.prediction_pairs) > 0.99 * len(short_range.results)

    def test_reports_overlap_with_model_grid(self, short_range):
        # The model's grid is 420 to 2450 nm, in steps of 10 nm.
        expected_range_nm = (max(short_range.low_nm, 420), min(short_range.high_nm // 10 * 10, 2450))
        ranges_nm = {tuple(result["range_nm"]) for result in short_range.results if result["predictions"]}
        assert ranges_nm == {expected_range_nm}

    def test_intervals_cover_lab_values(self, short_range):
        assert compute_coverage(short_range.results, short_range.lab_values) > 0.9

    def test_ph_intervals_are_wider_than_on_full_range(self, short_range):
        full_range_widths = [get_interval_width(full["ph_h2o"]) for full, _ in short_range.prediction_pairs]
        short_range_widths = [get_interval_width(short["ph_h2o"]) for _, short in short_range.prediction_pairs]
        assert np.median(short_range_widths) > np.median(full_range_widths)

    def test_few_dry_soils_are_flagged_moist(self, short_range):
        assert np.mean(["moist" in get_message_codes(result) for result in short_range.results]) < 0.03


class TestOrganicSoils:
    @pytest.fixture(scope="class")
    @classmethod
    def organic_soils(cls, shared_client, library):
        spectra, lab_values = select_rows(library, library.lab_values["oc"] > 150)
        results = predict_via_api(shared_client, *spectra, wavelengths=library.wavelengths_nm)["results"]
        return SimpleNamespace(results=results, lab_values=lab_values)

    @pytest.fixture
    def highest_organic_matter(self, organic_soils):
        predictions = [result["predictions"]["om"] for result in organic_soils.results]
        return max(predictions, key=lambda prediction: prediction["value"])

    def test_carbon_intervals_cover_lab_values(self, organic_soils):
        assert compute_coverage(organic_soils.results, organic_soils.lab_values, ["oc"]) >= 0.8

    def test_highest_organic_matter_has_open_ended_interval(self, highest_organic_matter):
        assert highest_organic_matter["open_ended"] is True
        assert highest_organic_matter["upper"] == 1000

    def test_highest_organic_matter_is_graded_screening_only(self, highest_organic_matter):
        assert highest_organic_matter["grade"] == "screening only"
