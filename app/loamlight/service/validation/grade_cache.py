"""A cache of the grades that each predictor has from its validations."""

from functools import lru_cache

from loamlight.calibration.predictor import Predictor
from loamlight.service.ttl_cache import TtlCache
from loamlight.storage.validations import ValidationStore
from loamlight.validation.grades import ValidationGrades, compute_validation_grades


class ValidationGradeCache:
    """Caches grades by the ids of the active validations, which are reloaded when their `TtlCache` expires."""

    def __init__(self, store: ValidationStore) -> None:
        self._store = store
        self._active_ids_cache = TtlCache(store.get_active_ids_by_predictor)
        self._compute_grades_cached = lru_cache(maxsize=64)(self._compute_grades)

    def get_grades(self, predictor: Predictor) -> ValidationGrades:
        """Return the predictor's grades by property, from its validations that are not withdrawn."""
        predictor_key = predictor.calibrator.calibration_id if predictor.calibrator else predictor.model.version
        validation_ids = self._active_ids_cache.get().get(predictor_key, ())
        return self._compute_grades_cached(validation_ids)

    def _compute_grades(self, validation_ids: tuple[str, ...]) -> ValidationGrades:
        return compute_validation_grades([self._store.read_report(validation_id) for validation_id in validation_ids])
