"""Predicting batches and writing them to the prediction log. A batch is committed completely or not at all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple, cast

from sqlalchemy.exc import IntegrityError, SQLAlchemyError

from loamlight.calibration.predictor import Predictor
from loamlight.core.errors import NotFoundError
from loamlight.core.ids import format_timestamp, generate_id
from loamlight.core.parallel import map_in_threads
from loamlight.formats.grouping import ReplicateGrouping
from loamlight.inference.prediction import MAX_CONCURRENT_CHUNKS, ResultWithScans, iter_sample_chunks
from loamlight.inference.quality_flags import flag_quality_failures, sum_status_counts
from loamlight.inference.results import SampleResult, StatusCounts, count_statuses
from loamlight.service.metrics import (
    COMMIT_SECONDS,
    COMPUTE_BATCH_SIZE,
    COMPUTE_SECONDS,
    FAILED_CHECKS_TOTAL,
    RESULTS_TOTAL,
)
from loamlight.service.quality_control.monitor import InstrumentObservations, QualityControlMonitor
from loamlight.service.validation.grade_cache import ValidationGradeCache
from loamlight.spectra.samples import Sample, assign_instrument
from loamlight.storage.batch_reader import BatchReader
from loamlight.storage.batch_writer import BatchChunk, BatchWriter, IdempotencyKey
from loamlight.storage.check_soils import CheckScan
from loamlight.storage.errors import TRANSIENT_DATABASE_ERRORS
from loamlight.storage.records import Batch, BatchHeader, BatchProgress
from loamlight.validation.grades import apply_validation_grades

ResultSerializer = Callable[[list[SampleResult]], list[Any]]
"""Converts a chunk's results to the items of the returned batch's `results`."""

WRITE_CHUNK_SIZE = 256
"""The number of samples in each chunk of a large batch. Each chunk costs one commit."""


@dataclass(frozen=True, slots=True)
class PredictionJob:
    """The input for one batch."""

    predictor: Predictor
    samples: Iterable[Sample]
    source: str
    idempotency_key: IdempotencyKey | None = None
    instrument: str | None = None
    first_logged_at: str | None = None
    """The creation time of the source batch, if logged scans are predicted again."""

    def create_header(self) -> BatchHeader:
        """Create a header with a new batch id and the current time."""
        calibrator = self.predictor.calibrator
        return {
            "batch_id": generate_id(),
            "created_at": format_timestamp(),
            "source": self.source,
            "model": self.predictor.model.reference,
            "calibration": calibrator.calibration_id if calibrator else None,
            "methods": self.predictor.methods,
            "instrument": self.instrument,
            "failed_checks": [],
        }


class _ChunkOutcome(NamedTuple):
    """What stays in memory after a chunk of a large batch is committed."""

    serialized_results: list[Any]
    status_counts: StatusCounts
    observations: InstrumentObservations


class BatchService:
    """Runs prediction jobs, applies validation grades and instrument checks, and logs the results."""

    def __init__(
        self,
        writer: BatchWriter,
        reader: BatchReader,
        grade_cache: ValidationGradeCache,
        quality_control: QualityControlMonitor,
    ) -> None:
        self._writer = writer
        self._reader = reader
        self._grade_cache = grade_cache
        self._quality_control = quality_control

    def predict_batch(self, job: PredictionJob, serialize_results: ResultSerializer = list) -> Batch:
        """Predict and log a job chunk by chunk, keeping only the output of `serialize_results` for each chunk.

        On return the whole batch is committed; on an exception, none of it is. If the job's idempotency key already has
        a batch, that batch is returned.
        """
        if existing_batch := self._find_idempotent_batch(job, serialize_results):
            return existing_batch
        header = job.create_header()
        samples = assign_instrument(job.samples, job.instrument)
        first_samples = list(islice(samples, WRITE_CHUNK_SIZE + 1))
        try:
            if len(first_samples) > WRITE_CHUNK_SIZE:
                return self._predict_in_chunks(job, header, chain(first_samples, samples), serialize_results)
            chunk = self._build_whole_batch_chunk(job, header, self._predict_samples(job.predictor, first_samples))
            self._commit_chunks([chunk])
        except IntegrityError:
            # A concurrent request, possibly on another replica, may have committed the same idempotency key.
            if existing_batch := self._find_idempotent_batch(job, serialize_results):
                return existing_batch
            raise
        return {**header, "results": serialize_results(chunk.results)}

    def predict_micro_batch(self, jobs: list[PredictionJob]) -> list[Batch | Exception]:
        """Predict small jobs with one call per predictor and one commit. Returns each job's batch or exception."""
        try:
            chunks = self._build_micro_batch_chunks(jobs)
            self._commit_chunks(chunks)
        except TRANSIENT_DATABASE_ERRORS:
            raise
        except Exception:
            # One job is invalid or repeats an idempotency key. Run each separately, so that the others succeed.
            return [self._try_predict_batch(job) for job in jobs]
        return [{**chunk.header, "results": chunk.results} for chunk in chunks]

    def create_reprediction_job(
        self, batch_id: str, predictor: Predictor, group_by: str | None, instrument: str | None
    ) -> PredictionJob:
        """Create a job from a logged batch's scans. `group_by` and `instrument` default to those of that batch."""
        grouping = ReplicateGrouping.parse(group_by, None)
        header, samples = self._reader.load_header_and_samples(batch_id)
        if grouping:
            scans = [scan for sample in samples for scan in sample]
            samples = grouping.group_scans(scans, predictor.model.grid_requirements)
        return PredictionJob(
            predictor,
            samples,
            header["source"],
            instrument=instrument or header["instrument"],
            first_logged_at=header["created_at"],
        )

    def get_progress(self, key: str) -> BatchProgress:
        """Return the progress of the request that has the idempotency key `key`."""
        return self._writer.get_progress(key)

    def delete_batch(self, batch_id: str) -> None:
        """Delete a batch, its results, and the scans that no other batch refers to, or raise `NotFoundError`."""
        self._writer.delete_batch(batch_id)

    def delete_abandoned_batches(self) -> None:
        """Delete the batches that have been unfinished for hours, for example because their process was killed."""
        for batch_id in self._writer.list_abandoned_batch_ids():
            self._discard_unfinished_batch(batch_id)

    def _build_micro_batch_chunks(self, jobs: list[PredictionJob]) -> list[BatchChunk]:
        """Return one chunk per job, in order, predicting all jobs that share a predictor in one call."""
        chunks_by_job_id = {}
        distinct_predictors = {id(job.predictor): job.predictor for job in jobs}.values()
        for predictor in distinct_predictors:
            jobs_with_samples = [
                (job, list(assign_instrument(job.samples, job.instrument)))
                for job in jobs
                if job.predictor is predictor
            ]
            all_samples = [sample for _, samples in jobs_with_samples for sample in samples]
            remaining_results = iter(self._predict_samples(predictor, all_samples))
            for job, samples in jobs_with_samples:
                job_results = list(islice(remaining_results, len(samples)))
                chunks_by_job_id[id(job)] = self._build_whole_batch_chunk(job, job.create_header(), job_results)
        return [chunks_by_job_id[id(job)] for job in jobs]

    def _build_whole_batch_chunk(
        self, job: PredictionJob, header: BatchHeader, results: list[ResultWithScans]
    ) -> BatchChunk:
        """Run the instrument checks on a whole batch, and record any failures in `header` and `results`."""
        logged_at = job.first_logged_at or header["created_at"]
        observations = self._quality_control.collect_observations(results, logged_at)
        header["failed_checks"], check_scans = self._quality_control.evaluate_observations(observations, job.predictor)
        chunk = BatchChunk(header, results, idempotency_key=job.idempotency_key, check_scans=check_scans)
        flag_quality_failures(chunk.results, header["failed_checks"])
        return chunk

    def _predict_in_chunks(
        self, job: PredictionJob, header: BatchHeader, samples: Iterator[Sample], serialize_results: ResultSerializer
    ) -> Batch:
        """Predict and commit a large batch's chunks in parallel, then run the instrument checks and finish it."""
        logged_at = job.first_logged_at or header["created_at"]

        def process_chunk(indexed_samples: tuple[int, list[Sample]]) -> _ChunkOutcome:
            chunk_index, chunk_samples = indexed_samples
            results = self._predict_samples(job.predictor, chunk_samples)
            chunk = BatchChunk(header, results, start_position=chunk_index * WRITE_CHUNK_SIZE)
            self._commit_chunks([chunk])
            chunk_observations = self._quality_control.collect_observations(results, logged_at)
            return _ChunkOutcome(serialize_results(chunk.results), count_statuses(chunk.results), chunk_observations)

        self._writer.begin_batch(header, job.idempotency_key)
        try:
            indexed_chunks = enumerate(iter_sample_chunks(samples, WRITE_CHUNK_SIZE))
            outcomes = list(map_in_threads(process_chunk, indexed_chunks, MAX_CONCURRENT_CHUNKS))
            observations = InstrumentObservations()
            for outcome in outcomes:
                observations.merge(outcome.observations)
            failed_checks, check_scans = self._quality_control.evaluate_observations(observations, job.predictor)
            header["failed_checks"] = failed_checks
            status_counts = sum_status_counts(
                [outcome.status_counts for outcome in outcomes], has_quality_failure=bool(failed_checks)
            )
            self._writer.finish_batch(header, status_counts, job.idempotency_key, check_scans)
        except BaseException:
            self._discard_unfinished_batch(header["batch_id"])
            raise
        self._handle_committed_batches([header], status_counts, check_scans)
        with suppress(SQLAlchemyError):
            self.delete_abandoned_batches()
        if failed_checks:
            # `finish_batch` has flagged the stored results, so the serialised ones are stale.
            return {**header, "results": serialize_results(self._reader.read_batch(header["batch_id"])["results"])}
        return {**header, "results": list(chain.from_iterable(outcome.serialized_results for outcome in outcomes))}

    def _try_predict_batch(self, job: PredictionJob) -> Batch | Exception:
        try:
            return self.predict_batch(job)
        except Exception as error:
            return error

    def _find_idempotent_batch(self, job: PredictionJob, serialize_results: ResultSerializer) -> Batch | None:
        """Return the batch that is already committed under the job's idempotency key, if any."""
        batch_id = self._writer.find_idempotent_batch_id(job.idempotency_key) if job.idempotency_key else None
        if not batch_id:
            return None
        batch = self._reader.read_batch(batch_id)
        return batch | {"results": serialize_results(batch["results"])}

    def _commit_chunks(self, chunks: list[BatchChunk]) -> None:
        with COMMIT_SECONDS.time():
            self._writer.write_chunks(chunks)
        whole_batches = [chunk for chunk in chunks if chunk.start_position is None]
        self._handle_committed_batches(
            [chunk.header for chunk in whole_batches],
            count_statuses(result for chunk in whole_batches for result in chunk.results),
            [scan for chunk in whole_batches for scan in chunk.check_scans],
        )

    def _handle_committed_batches(
        self, headers: Sequence[BatchHeader], status_counts: StatusCounts, check_scans: Sequence[CheckScan]
    ) -> None:
        """Update the metrics, and wait until every replica sees any change in a check soil's status."""
        for status, result_count in cast(dict[str, int], status_counts).items():
            if result_count:
                RESULTS_TOTAL.labels(status).inc(result_count)
        if failed_batch_count := sum(bool(header["failed_checks"]) for header in headers):
            FAILED_CHECKS_TOTAL.inc(failed_batch_count)
        with suppress(SQLAlchemyError):
            self._quality_control.wait_for_status_propagation(check_scans)

    def _predict_samples(self, predictor: Predictor, samples: list[Sample]) -> list[ResultWithScans]:
        COMPUTE_BATCH_SIZE.observe(len(samples))
        with COMPUTE_SECONDS.time():
            results = predictor(samples)
        apply_validation_grades(results, self._grade_cache.get_grades(predictor), predictor)
        return results

    def _discard_unfinished_batch(self, batch_id: str) -> None:
        # An unfinished batch is hidden from clients. If this fails, `delete_abandoned_batches` deletes it later.
        with suppress(NotFoundError, SQLAlchemyError):
            self._writer.delete_batch(batch_id)
