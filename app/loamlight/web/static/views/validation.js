// The printable report of one validation.

import * as api from "../api.js";
import { renderScatterPlot } from "../components/charts.js";
import { renderExcludedSamples } from "../components/excluded_samples.js";
import { renderNextStep, renderWorkflowSteps } from "../components/workflow.js";
import {
  createActionHandler,
  createButtonLink,
  createCard,
  createHint,
  createLink,
  createNotice,
  createRow,
  createTable,
  h,
  reloadView,
} from "../dom.js";
import { formatCount, formatDateTime, formatNumber, formatPercent } from "../formatting.js";
import {
  formatCalibrationLabel,
  formatMessage,
  formatModelVersion,
  formatPropertyWithUnit,
  getPropertyLabel,
} from "../labels.js";

function renderTestStatistic(value, isSignificant, limitText) {
  return [formatNumber(value), isSignificant && " *", limitText && h("small", null, limitText)];
}

function renderMetricsTable(validation) {
  const headers = [
    "Property",
    "Lab method",
    "Samples",
    "Bias",
    "RMSE",
    "SEP",
    "Slope",
    "R²",
    "RPIQ",
    "90% interval coverage",
    "Grade",
  ];
  const rows = Object.entries(validation.properties).map(([propertyName, metrics]) => {
    const isSepAboveLimit = metrics.sep > (metrics.sep_limit ?? Infinity);
    return [
      [formatPropertyWithUnit(propertyName, metrics.unit), !metrics.calibrated && h("small", null, "not calibrated")],
      metrics.method,
      metrics.samples,
      renderTestStatistic(metrics.bias, metrics.bias_significant, `limit ±${formatNumber(metrics.bias_limit)}`),
      formatNumber(metrics.rmse),
      renderTestStatistic(
        metrics.sep,
        isSepAboveLimit,
        metrics.sep_limit && `limit ${formatNumber(metrics.sep_limit)}`,
      ),
      renderTestStatistic(metrics.slope, metrics.slope_significant),
      formatNumber(metrics.r2),
      formatNumber(metrics.rpiq),
      formatPercent(metrics.coverage),
      [h("b", null, metrics.grade ?? "not graded"), h("small", null, formatMessage(metrics.text))],
    ];
  });
  return [
    createTable(headers, rows),
    createHint(
      "Bias is predicted minus lab value. SEP is the standard error of prediction, corrected for bias. ",
      "Slope is from the regression of lab values on predictions. ",
      "* differs significantly (5% level, ISO 12099 tests) from zero bias, the calibration's error, or a slope of 1.",
    ),
  ];
}

function renderScatterPlots(validation) {
  const cards = Object.entries(validation.properties).map(([propertyName, { points, unit }]) => {
    const plotPoints = points.map((point) => ({
      ...point,
      after: point.predicted,
      suspect: point.lab < point.lower || point.lab > point.upper,
    }));
    return createCard(
      getPropertyLabel(propertyName),
      renderScatterPlot(plotPoints, unit),
      createHint("Red: the lab value is outside the 90% interval."),
    );
  });
  return h("div", { class: "columns validation-plots" }, cards);
}

function renderValidationSummary(validation, calibration) {
  const calibrationClause = calibration
    ? [
        " independent of the calibration ",
        createLink(["calibration", calibration.id], formatCalibrationLabel(calibration)),
      ]
    : ", without a calibration";
  return [
    h(
      "p",
      null,
      "Predictions from Vis-NIR spectra, compared with lab values for ",
      formatCount(validation.samples, "sample"),
      calibrationClause,
      ".",
    ),
    createHint(
      formatDateTime(validation.created_at),
      ` · model ${formatModelVersion(validation.model)}`,
      validation.instruments.length > 0 && ` · instrument ${validation.instruments.join(", ")}`,
      ` · ID ${validation.id}`,
    ),
  ];
}

/** Render `#/validation/{validationId}/{batchId}`. With a `batchId`, the view links back to that batch. */
export async function renderValidationView(validationId, batchId) {
  const path = `validations/${encodeURIComponent(validationId)}`;
  const validation = await api.getJson(path);
  const calibration = validation.calibration && (await api.getJson(`calibrations/${validation.calibration}`));
  const output = h("div");
  const handleWithdraw = createActionHandler(output, async () => {
    if (!confirm("Withdraw this validation? It stays in the list, but no longer affects grades.")) return;
    await api.postJson(`${path}/withdrawal`);
    reloadView();
  });
  return [
    renderWorkflowSteps("validate", batchId, ["validate"]),
    h("h1", null, `Validation: ${validation.name}`),
    renderValidationSummary(validation, calibration),
    validation.withdrawn_at && h("p", { class: "error" }, `Withdrawn on ${formatDateTime(validation.withdrawn_at)}.`),
    batchId &&
      renderNextStep(
        "update the batch's grades and calculate its means.",
        createButtonLink(`#/batch/${encodeURIComponent(batchId)}`, "Back to the batch"),
      ),
    createRow(
      h("button", { onclick: () => print() }, "Print the validation"),
      !validation.withdrawn_at && h("button", { class: "align-right", onclick: handleWithdraw }, "Withdraw"),
    ),
    output,
    validation.notes.map((note) => createNotice(formatMessage(note))),
    createCard(null, renderMetricsTable(validation)),
    renderScatterPlots(validation),
    validation.excluded.length > 0 && createCard("Excluded samples", renderExcludedSamples(validation.excluded)),
  ];
}
