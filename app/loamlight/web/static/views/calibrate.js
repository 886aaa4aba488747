// The views that create a calibration or a validation: select samples for the lab, then upload its results.

import * as api from "../api.js";
import { LabSheetForm } from "../components/lab_sheet_form.js";
import { createCalibrationSelect } from "../components/prediction_options.js";
import { renderWorkflowSteps } from "../components/workflow.js";
import {
  createActionHandler,
  createCard,
  createField,
  createHint,
  createLink,
  createRow,
  h,
  saveBlob,
} from "../dom.js";
import { formatCount } from "../formatting.js";
import { formatBatchLabel } from "../labels.js";

const DEFAULT_CALIBRATION_SAMPLES = 25;
const DEFAULT_VALIDATION_SAMPLES = 30;
const MAX_SELECTED_SAMPLES = 500;
// Excel needs it to detect that a CSV file is UTF-8.
const BYTE_ORDER_MARK = "\ufeff";

/** Quote a CSV cell. An apostrophe is prefixed to text that a spreadsheet would evaluate as a formula. */
function escapeCsvCell(text) {
  const safeText = /^\s*[=+\-@]/.test(text) ? `'${text}` : text;
  return `"${safeText.replaceAll('"', '""')}"`;
}

function createCountInput({ value, min }) {
  return h("input", { type: "number", min, max: MAX_SELECTED_SAMPLES, value, required: true });
}

function renderSampleList(title, { samples, analysed: analyzedCount }, fileName) {
  const sampleIds = samples.map((sample) => sample.sample_id);
  const csvBlob = new Blob([`${BYTE_ORDER_MARK}Sample\r\n${sampleIds.map(escapeCsvCell).join("\r\n")}\r\n`]);
  const items = sampleIds.map((sampleId) => h("li", null, sampleId));
  return [
    h(
      "p",
      null,
      h("b", null, title),
      analyzedCount > 0 && `, excluding ${formatCount(analyzedCount, "sample")} with lab results`,
    ),
    h("ol", { class: "sample-list" }, items),
    h("button", { onclick: () => saveBlob(csvBlob, fileName) }, "Download the list"),
  ];
}

async function renderValidationSet(batchId, query) {
  const selection = await api.getJson(`batches/${encodeURIComponent(batchId)}/draw`, query);
  return renderSampleList("Validation set", selection, "samples-to-validate.csv");
}

function renderCalibrationSetCard(batchId, calibrationSelect) {
  const calibrationCountInput = createCountInput({ value: DEFAULT_CALIBRATION_SAMPLES, min: 1 });
  const validationCountInput = createCountInput({ value: 0, min: 0 });
  const output = h("div");
  const handleSubmit = createActionHandler(output, async () => {
    const query = { count: calibrationCountInput.value, calibration: calibrationSelect.value };
    const selection = await api.getJson(`batches/${encodeURIComponent(batchId)}/suggestions`, query);
    const calibrationSet = renderSampleList("Calibration set", selection, "samples-for-the-lab.csv");
    if (Number(validationCountInput.value) === 0) return calibrationSet;
    const validationQuery = {
      count: validationCountInput.value,
      suggested: query.count,
      calibration: query.calibration,
    };
    return [calibrationSet, await renderValidationSet(batchId, validationQuery)];
  });
  return createCard(
    "1. Select samples for lab analysis",
    createHint(
      "The calibration samples cover the variation in the batch, most informative first. ",
      "Reserve the lab results of any random samples for validation.",
    ),
    h(
      "form",
      { class: "row", onsubmit: handleSubmit },
      createField("Calibration samples", calibrationCountInput),
      createField("Random validation samples", validationCountInput),
      h("button", null, "Suggest samples"),
    ),
    output,
  );
}

function renderValidationSetCard(batchId) {
  const countInput = createCountInput({ value: DEFAULT_VALIDATION_SAMPLES, min: 1 });
  const output = h("div");
  const handleSubmit = createActionHandler(output, () => renderValidationSet(batchId, { count: countInput.value }));
  return createCard(
    "1. Select a random validation set",
    createHint(
      "Only randomly selected samples can measure the error or correct the batch mean. ",
      "A grade requires at least 20 samples.",
    ),
    h(
      "form",
      { class: "row", onsubmit: handleSubmit },
      createField("Validation samples", countInput),
      h("button", null, "Select random samples"),
    ),
    output,
  );
}

/** Fetch the calibrations, and the batch, which is null if `batchId` is empty. */
async function fetchBatchAndCalibrations(batchId) {
  const [{ batches }, calibrations] = await Promise.all([api.getJson("batches"), api.fetchCalibrations()]);
  if (!batchId) return { batch: null, calibrations };
  // The list of recent batches has the required fields, and avoids downloading every result of the batch.
  const recentBatch = batches.find((batch) => batch.batch_id === batchId);
  return { batch: recentBatch ?? (await api.getJson(`batches/${encodeURIComponent(batchId)}`)), calibrations };
}

function renderBatchLink(batch) {
  return createHint("Batch: ", createLink(["batch", batch.batch_id], formatBatchLabel(batch)));
}

/** Render `#/calibrate/{batchId}/{calibrationId}`, where `calibrationId` is the one to extend. Either may be empty. */
export async function renderCalibrateView(batchId, calibrationId = "") {
  const { batch, calibrations } = await fetchBatchAndCalibrations(batchId);
  const calibrationSelect = createCalibrationSelect(calibrations, "None (create a new calibration)");
  calibrationSelect.value = calibrationId;
  const hasActiveCalibrations = calibrationSelect.length > 1;

  async function createCalibration(formData) {
    const calibration = await api.postJson("calibrations/sheet", formData);
    location.hash = `#/calibration/${calibration.id}/${batchId}`;
  }

  const labSheetForm = new LabSheetForm({
    batch,
    calibrationSelect,
    getModelFields: () =>
      calibrationSelect.value ? { extends: calibrationSelect.value } : { model: batch?.model.name },
    nameLabel: "Calibration name",
    submitLabel: "Calibrate",
    hasExampleButton: batch?.source.includes("synthetic"),
    onSubmit: createCalibration,
  });
  return [
    renderWorkflowSteps(batch ? "select" : "calibrate", batchId),
    h("h1", null, "Calibrate"),
    batch && renderBatchLink(batch),
    hasActiveCalibrations && createRow(createField("Extend", calibrationSelect)),
    batch && renderCalibrationSetCard(batchId, calibrationSelect),
    labSheetForm.render(),
  ];
}

/** Render `#/validate/{batchId}/{calibrationId}`. Either may be omitted; the calibration defaults to the batch's. */
export async function renderValidateView(batchId, calibrationId) {
  const { batch, calibrations } = await fetchBatchAndCalibrations(batchId);
  const calibrationSelect = createCalibrationSelect(calibrations, "None (uncalibrated model)");
  calibrationSelect.value = calibrationId ?? batch.calibration ?? "";

  function getModelName() {
    const calibration = calibrations.find(({ id }) => id === calibrationSelect.value);
    return calibration?.model.name ?? batch?.model.name ?? "default";
  }

  async function createValidation(formData) {
    const parentPath = calibrationSelect.value
      ? `calibrations/${calibrationSelect.value}`
      : `models/${encodeURIComponent(getModelName())}`;
    const validation = await api.postJson(`${parentPath}/validations`, formData);
    location.hash = `#/validation/${validation.id}/${batchId}`;
  }

  const labSheetForm = new LabSheetForm({
    batch,
    calibrationSelect,
    getModelFields: () => ({ model: getModelName() }),
    nameLabel: "Validation name",
    submitLabel: "Validate",
    onSubmit: createValidation,
  });
  return [
    renderWorkflowSteps("validate", batchId),
    h("h1", null, "Validate"),
    batch && renderBatchLink(batch),
    createRow(createField("Calibration", calibrationSelect)),
    batch && renderValidationSetCard(batchId),
    labSheetForm.render(),
  ];
}
