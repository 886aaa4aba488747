// The batch view: results, plots, exports, and the calibration and instrument checks behind the predictions.

import * as api from "../api.js";
import { countOccurrences } from "../collections.js";
import { renderMeansCard } from "../components/batch_means.js";
import { createBatchPlots } from "../components/batch_plots.js";
import { renderCalibrationMetrics, renderValidationList } from "../components/calibration_metrics.js";
import { renderGroupPreview } from "../components/group_preview.js";
import { renderStatus } from "../components/prediction_cell.js";
import { createModelOptions, createReplicateOptions } from "../components/prediction_options.js";
import { ResultsTable } from "../components/results_table.js";
import { recordCompletedSteps, renderBatchNextStep, renderWorkflowSteps } from "../components/workflow.js";
import {
  createActionHandler,
  createAlert,
  createButtonLink,
  createCard,
  createHint,
  createLink,
  createNotice,
  createRow,
  createTable,
  h,
  renderError,
  setChildren,
} from "../dom.js";
import { formatCount, formatDateTime, formatNumber } from "../formatting.js";
import { formatBatchLabel, formatCalibrationLabel, formatMessage, formatModelVersion, formatUnit } from "../labels.js";
import { loadBatchState } from "../view_state.js";

const MAX_UNFAMILIAR_NOTICES = 5;

function getBatchPath(batchId) {
  return `batches/${encodeURIComponent(batchId)}`;
}

/** Fetch a batch formatted for display, and cache its completed workflow steps. */
export async function fetchBatchView(batchId) {
  const batch = await api.getJson(`${getBatchPath(batchId)}/view`);
  recordCompletedSteps(batch);
  return batch;
}

/** Predict a batch's stored scans again with the request fields `options`, and open the new batch. */
export async function predictBatchAgain(batchId, options) {
  const newBatch = await api.postJson(`${getBatchPath(batchId)}/answers`, options);
  location.hash = `#/batch/${newBatch.batch_id}`;
}

function renderBatchSummary(batch, isModelAvailable) {
  const { calibration, instruments } = batch.basis;
  const modelVersion = formatModelVersion(batch.model);
  const statusCounts = countOccurrences(batch.results.map((result) => result.status));
  return createHint(
    [...statusCounts].map(([status, count]) => [count.toLocaleString(), " ", renderStatus(status), " · "]),
    formatDateTime(batch.created_at),
    " · ",
    calibration
      ? ["calibration ", createLink(["calibration", calibration.id], formatCalibrationLabel(calibration))]
      : "not calibrated",
    " · model ",
    isModelAvailable ? createLink(["model", modelVersion], batch.model.name) : modelVersion,
    instruments.length > 0 && ` · instrument ${instruments.join(", ")}`,
  );
}

function renderWarnings({ results, properties, failed_checks: failedChecks }) {
  const isScreeningOnly = properties.length > 0 && properties.every((property) => property.grade === "screening only");
  // A result's first message is the reason for its status. Failed checks have their own alerts.
  const unfamiliarReasons = results
    .filter(({ status, messages }) => status === "unfamiliar" && messages[0].code !== "check_failed")
    .map(({ messages }) => messages[0].text);
  const reasonCounts = [...countOccurrences(unfamiliarReasons)].slice(0, MAX_UNFAMILIAR_NOTICES);
  return [
    failedChecks.map(({ text }) => createAlert(h("b", null, "An instrument check failed. "), formatMessage(text))),
    isScreeningOnly &&
      createNotice(
        h("b", null, "Screening only. "),
        "Use these predictions only to rank samples. ",
        "Do not report them as amounts or use them to set a fertiliser rate.",
      ),
    reasonCounts.map(([reason, count]) => createNotice(h("b", null, `${formatCount(count, "sample")}: `), reason)),
  ];
}

function renderWhiteReferenceCheck({ passed: hasPassed, limit, drift, white_references: scans }) {
  if (hasPassed === null) return createHint("The batch has no white reference scan, so drift was not checked.");
  const outcomeText = hasPassed
    ? `The white reference stayed within ${100 * limit}%.`
    : `The white reference deviated by more than ${100 * limit}%. Take white references more often.`;
  const driftText =
    drift === null ? "Drift cannot be measured from one scan." : `Drift: ${formatNumber(100 * drift)}%.`;
  const rows = scans.map((scan) => [
    scan.id,
    scan.scanned_at && formatDateTime(scan.scanned_at),
    scan.reflectance.toFixed(3),
    `${formatNumber(100 * scan.deviation)}%`,
  ]);
  return [
    h("p", { class: !hasPassed && "error" }, `${outcomeText} ${driftText}`),
    createTable(["White reference", "Scanned", "Reflectance", "Deviation"], rows),
  ];
}

function renderCheckSoilResult({ sample_id: sampleId, scanned_at: scannedAt, failure, judged: isEvaluated }) {
  const outcomeText = failure ?? (isEvaluated ? "within the control limits" : "a baseline scan for the control limits");
  return h("p", { class: failure && "error" }, `Check soil ${sampleId}, ${formatDateTime(scannedAt)}: ${outcomeText}.`);
}

function renderInstrumentChecksCard({ panel, check_soils: checkSoils }) {
  return createCard(
    "Instrument checks",
    renderWhiteReferenceCheck(panel),
    checkSoils.map(renderCheckSoilResult),
    !checkSoils.length && createHint("No check soil was scanned that day."),
  );
}

function renderLabMethodsCard(properties) {
  const rows = properties.map(({ label, unit, method }) => [label, formatUnit(unit), method]);
  return createCard("Reference lab methods", createTable(["Property", "Unit", "Lab method"], rows));
}

async function renderPredictAgainForm(batch, output) {
  const previewContainer = h("div");
  const modelOptions = await createModelOptions(batch.calibration);
  const replicateOptions = createReplicateOptions({ emptyLabel: "Keep the current grouping", onChange: updatePreview });
  const getRequestBody = () => ({ ...modelOptions.getValues(), ...replicateOptions.getValues() });

  async function updatePreview() {
    // Each request renders into its own element, so a stale response goes to one that is already detached.
    const preview = h("div");
    setChildren(previewContainer, preview);
    if (!replicateOptions.getValues().group_by || !replicateOptions.isValid()) return;
    try {
      const { groups } = await api.postJson(`${getBatchPath(batch.batch_id)}/answers/preview`, getRequestBody());
      setChildren(preview, renderGroupPreview(groups));
    } catch (error) {
      setChildren(preview, renderError(error));
    }
  }

  const handleSubmit = createActionHandler(output, () => predictBatchAgain(batch.batch_id, getRequestBody()));
  const form = h(
    "form",
    { class: "row", onsubmit: handleSubmit },
    modelOptions.fields,
    replicateOptions.fields,
    h("button", { class: "primary" }, "Predict as a new batch"),
  );
  return createCard("Predict these scans again", form, previewContainer);
}

function renderExportButtons(batch, output) {
  const decimalSeparator = (0.5).toLocaleString().includes(",") ? "comma" : "point";
  function createExportButton(format, label) {
    const path = `${getBatchPath(batch.batch_id)}/export?format=${format}&decimal=${decimalSeparator}`;
    return h("button", { onclick: createActionHandler(output, () => api.downloadFile(path)) }, label);
  }
  return [
    createExportButton("xlsx", "Download Excel"),
    createExportButton("csv", "Download CSV"),
    batch.results.some((result) => result.point) && createExportButton("geojson", "Download GeoJSON"),
  ];
}

function renderDeleteButton(batch, output) {
  const handleDelete = createActionHandler(output, async () => {
    const resultCountText = formatCount(batch.results.length, "result");
    if (!confirm(`Permanently delete ${formatBatchLabel(batch)}, with its ${resultCountText} and their scans?`)) return;
    await api.deleteResource(getBatchPath(batch.batch_id));
    location.hash = "#/history";
  });
  return h("button", { class: "align-right", onclick: handleDelete }, "Delete");
}

/** Render `#/batch/{batchId}`. */
export async function renderBatchView(batchId) {
  const [batch, calibrations] = await Promise.all([fetchBatchView(batchId), api.fetchCalibrations()]);
  // The batch's model version may no longer be installed.
  const model = await api.getJson(`models/${encodeURIComponent(formatModelVersion(batch.model))}`).catch(() => null);
  const { calibration } = batch.basis;
  const viewState = loadBatchState(batchId);
  const plots = createBatchPlots(batch, model, viewState.state);
  const output = h("div");
  const formContainer = h("div");

  async function togglePredictAgainForm() {
    if (formContainer.firstChild) {
      setChildren(formContainer);
      return;
    }
    setChildren(formContainer, await renderPredictAgainForm(batch, output).catch(renderError));
    formContainer.querySelector("select")?.focus();
  }

  const createPredictAgainButton = (label) => h("button", { class: "primary", onclick: togglePredictAgainForm }, label);
  return [
    renderWorkflowSteps("scan", batchId),
    h("h1", null, batch.source),
    renderBatchSummary(batch, Boolean(model)),
    renderBatchNextStep(batch, calibrations, createPredictAgainButton),
    createRow(
      createButtonLink(`#/report/${batchId}`, "Report", { isPrimary: false }),
      renderExportButtons(batch, output),
      h("button", { onclick: togglePredictAgainForm }, "Predict again"),
      renderDeleteButton(batch, output),
    ),
    formContainer,
    output,
    renderWarnings(batch),
    createCard(null, new ResultsTable(batch, viewState, plots.updatePlots).render()),
    plots.element,
    calibration &&
      createCard(
        `Calibration: ${calibration.name}`,
        renderCalibrationMetrics(calibration.report),
        renderValidationList(batch.basis),
      ),
    h("div", { class: "columns" }, renderInstrumentChecksCard(batch.basis), renderLabMethodsCard(batch.properties)),
    renderMeansCard(batch),
  ];
}
