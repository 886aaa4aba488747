// The view of one calibration: its cross-validation report, validations, transfers and management actions.

import * as api from "../api.js";
import { renderCalibrationMetrics, renderValidationList } from "../components/calibration_metrics.js";
import { renderScatterPlot } from "../components/charts.js";
import { renderExcludedSamples } from "../components/excluded_samples.js";
import { renderNextStep, renderWorkflowSteps } from "../components/workflow.js";
import {
  createActionHandler,
  createButtonLink,
  createCard,
  createField,
  createHint,
  createLink,
  createNotice,
  createRow,
  createSelect,
  createTable,
  h,
  reloadView,
  renderError,
} from "../dom.js";
import { formatCount, formatDateTime, formatNumber } from "../formatting.js";
import {
  formatBatchLabel,
  formatCalibrationLabel,
  formatMessage,
  formatModelVersion,
  formatPropertyWithUnit,
  getPropertyLabel,
} from "../labels.js";
import { predictBatchAgain } from "./batch.js";

function getCalibrationPath(calibrationId) {
  return `calibrations/${encodeURIComponent(calibrationId)}`;
}

function renderCalibrationLink(calibration) {
  return createLink(["calibration", calibration.id], formatCalibrationLabel(calibration));
}

/** Render a link to the calibration that `calibration` extends, or plain text if `calibrations` does not include it. */
export function renderParentLink(calibration, calibrations) {
  const parent = calibrations.find(({ id }) => id === calibration.extends);
  return parent ? renderCalibrationLink(parent) : "a calibration that is not stored here";
}

function renderCalibrationSummary(calibration, calibrations) {
  const { report } = calibration;
  const instruments = report.instruments ?? report.instrument_serials;
  const extensions = calibrations.filter((candidate) => candidate.extends === calibration.id);
  return [
    createHint(
      formatCount(calibration.samples, "sample"),
      ` · ${formatDateTime(calibration.created_at)}`,
      ` · model ${formatModelVersion(calibration.model)}`,
      report.ranges_nm && ` · ${report.ranges_nm.map((rangeNm) => rangeNm.join("–")).join(", ")} nm`,
      instruments.length > 0 && ` · instrument ${instruments.join(", ")}`,
      ` · ID ${calibration.id}`,
    ),
    calibration.extends && createHint("Extends ", renderParentLink(calibration, calibrations), "."),
    extensions.map((extension) => createHint("Extended by ", renderCalibrationLink(extension), ".")),
  ];
}

function renderCalibrationNextStep(calibration, { batchId, isValidated, output }) {
  if (calibration.retired_at) {
    return createNotice(`Retired on ${formatDateTime(calibration.retired_at)}. It cannot be used for new predictions.`);
  }
  if (batchId) {
    const handleApply = createActionHandler(output, () => predictBatchAgain(batchId, { calibration: calibration.id }));
    return renderNextStep(
      "predict the batch again with this calibration.",
      h("button", { class: "primary", onclick: handleApply }, "Apply to the batch"),
    );
  }
  const instruction = isValidated
    ? "select this calibration when you upload scans."
    : "predict a batch with this calibration, then validate it on about 30 other samples.";
  return renderNextStep(instruction, createButtonLink("#/", "Upload scans"));
}

function renderScatterPlots(report) {
  const cards = Object.entries(report.properties)
    .filter(([, { points }]) => points.length)
    .map(([propertyName, { points, unit, suspects: outlierIds }]) =>
      createCard(
        getPropertyLabel(propertyName),
        renderScatterPlot(points, unit),
        createHint("Grey: before calibration. Brown: after."),
        outlierIds.length > 0 &&
          h("p", { class: "error" }, `Possible outliers: check the lab value for ${outlierIds.join(", ")}.`),
      ),
    );
  return h("div", { class: "columns" }, cards);
}

function renderColumnMappingCard(columns) {
  const rows = columns.map(({ column, property, unit, factor, note }) => [
    column,
    property && formatPropertyWithUnit(property, unit),
    factor && Number(factor.toPrecision(5)),
    note,
  ]);
  return createCard("Lab sheet column mapping", createTable(["Column", "Property", "Conversion factor", "Note"], rows));
}

function renderCrossValidationGroupsCard(groups) {
  const rows = groups.map((sampleIds) => [sampleIds.join(", ")]);
  return createCard("Samples held out together in cross-validation", createTable(["Samples"], rows));
}

function renderTransferErrors(report) {
  const rows = Object.entries(report.transfers ?? {}).flatMap(([instrument, transfer]) =>
    Object.entries(transfer.properties).map(([propertyName, errors]) => [
      instrument,
      transfer.sample_ids.length,
      formatPropertyWithUnit(propertyName, report.properties[propertyName].unit),
      formatNumber(errors.rmse_before),
      formatNumber(errors.rmse_after),
    ]),
  );
  if (!rows.length) return null;
  return [
    createTable(["Instrument", "Soils", "Property", "RMS difference before", "RMS difference after"], rows),
    createHint("The difference from the first instrument's predictions, by leave-one-out cross-validation."),
  ];
}

function renderTransferCard(calibration, batches) {
  const batchOptions = batches.map((batch) => [batch.batch_id, formatBatchLabel(batch)]);
  const batchSelect = createSelect(batchOptions, { required: true });
  const instrumentInput = h("input", { maxlength: 100 });
  const output = h("div");
  const handleSubmit = createActionHandler(output, async () => {
    const body = { batches: [batchSelect.value], instrument: instrumentInput.value.trim() || null };
    const newCalibration = await api.postJson(`${getCalibrationPath(calibration.id)}/transfers`, body);
    location.hash = `#/calibration/${newCalibration.id}`;
  });
  return createCard(
    "Calibration transfer to another instrument or a new lamp",
    renderTransferErrors(calibration.report),
    createHint(
      "Rescan 5 to 10 of the calibration soils with the same sample IDs, and upload them. ",
      "No new lab results are needed.",
    ),
    h(
      "form",
      { class: "row", onsubmit: handleSubmit },
      createField("Batch of rescans", batchSelect),
      createField("New instrument name", instrumentInput),
      h("button", null, "Transfer"),
    ),
    output,
  );
}

function renderManageCard(calibration, models) {
  const path = getCalibrationPath(calibration.id);
  const output = h("div");
  const nameInput = h("input", { value: calibration.name, required: true, maxlength: 200 });
  const modelSelect = createSelect(
    models.filter((model) => model.current).map((model) => [model.name, formatModelVersion(model)]),
  );
  modelSelect.value = calibration.model.name;

  async function updateCalibration(changes) {
    await api.patchJson(path, changes);
    reloadView();
  }

  const handleRename = createActionHandler(output, () => updateCalibration({ name: nameInput.value }));
  const handleToggleRetired = createActionHandler(output, () =>
    updateCalibration({ retired: !calibration.retired_at }),
  );
  const handleRefit = createActionHandler(output, async () => {
    const newCalibration = await api.postJson(`${path}/refit`, { model: modelSelect.value });
    location.hash = `#/calibration/${newCalibration.id}`;
  });
  const handleDelete = createActionHandler(output, async () => {
    if (!confirm(`Permanently delete ${formatCalibrationLabel(calibration)} and the lab results uploaded with it?`))
      return;
    await api.deleteResource(path);
    location.hash = "#/calibrations";
  });
  const form = h(
    "form",
    { class: "row", onsubmit: handleRename },
    createField("Name", nameInput),
    h("button", null, "Rename"),
    createField("Model", modelSelect),
    h("button", { type: "button", onclick: handleRefit }, "Refit"),
    h(
      "button",
      { type: "button", class: "align-right", onclick: handleToggleRetired },
      calibration.retired_at ? "Restore" : "Retire",
    ),
    h("button", { type: "button", onclick: handleDelete }, "Delete"),
  );
  return createCard("Manage", form, output);
}

/** Render `#/calibration/{calibrationId}/{batchId}`. With a `batchId`, the view offers to apply it to that batch. */
export async function renderCalibrationView(calibrationId, batchId) {
  const path = getCalibrationPath(calibrationId);
  const [calibration, { models }, calibrations, { batches }, validationList] = await Promise.all([
    api.getJson(path),
    api.getJson("models"),
    api.fetchCalibrations(),
    api.getJson("batches"),
    // If only this request fails, the rest of the view is still shown.
    api.getJson(`${path}/validations`).catch((error) => ({ error })),
  ]);
  const { report } = calibration;
  const isValidated = validationList.validations?.some((validation) => !validation.withdrawn_at);
  const completedSteps = ["scan", "select", "calibrate"];
  if (isValidated) completedSteps.push("validate");
  const output = h("div");
  const handleDownload = createActionHandler(output, () => api.downloadFile(`${path}/export`));
  return [
    renderWorkflowSteps("calibrate", batchId, completedSteps),
    h("h1", null, calibration.name),
    renderCalibrationSummary(calibration, calibrations),
    renderCalibrationNextStep(calibration, { batchId, isValidated, output }),
    createRow(
      createButtonLink(`#/calibrate//${calibration.id}`, "Extend", { isPrimary: false }),
      createButtonLink(`#/validate//${calibration.id}`, "Validate", { isPrimary: false }),
      h("button", { onclick: handleDownload }, "Download calibration file"),
    ),
    output,
    report.notes.map((note) => createNotice(formatMessage(note))),
    createCard(null, renderCalibrationMetrics(report)),
    createCard(
      "Validations",
      validationList.error ? renderError(validationList.error) : renderValidationList(validationList),
    ),
    renderScatterPlots(report),
    report.columns.length > 0 && renderColumnMappingCard(report.columns),
    report.left_out.length > 0 && createCard("Excluded samples", renderExcludedSamples(report.left_out)),
    report.groups && renderCrossValidationGroupsCard(report.groups),
    renderTransferCard(calibration, batches),
    renderManageCard(calibration, models),
  ];
}
