// The sample view: one result's predictions, messages, spectra, files and history.

import * as api from "../api.js";
import { MAX_PLOTTED_SPECTRA, renderHistoryChart, renderSpectraChart } from "../components/charts.js";
import {
  getGradeClass,
  hasPredictions,
  renderIntervalBar,
  renderPrediction,
  renderPredictionLegend,
  renderStatus,
} from "../components/prediction_cell.js";
import { createPropertySelect } from "../components/property_selector.js";
import { renderWorkflowSteps } from "../components/workflow.js";
import {
  createCard,
  createDefinitionList,
  createField,
  createHint,
  createLink,
  createNotice,
  createRow,
  createTable,
  h,
  setChildren,
} from "../dom.js";
import { formatDateTime } from "../formatting.js";
import {
  formatBatchLabel,
  formatCalibrationLabel,
  formatPropertyWithUnit,
  renderGlossary,
  renderPropertyLabel,
} from "../labels.js";

const MAX_METADATA_ENTRIES = 100;

/** Format the calibration, or the uncalibrated model, that produced a result. */
function formatPredictorLabel(result, calibrations) {
  if (!result.calibration) return `${result.model.name}, not calibrated`;
  const calibration = calibrations.find(({ id }) => id === result.calibration);
  return calibration ? formatCalibrationLabel(calibration) : result.calibration;
}

function renderPredictionTable(result, properties) {
  const rows = properties.map(({ name, unit, scale, method, calibrated: isCalibrated }) => {
    const prediction = result.values[name];
    const grade = h(
      "span",
      { class: getGradeClass(prediction.grade) },
      isCalibrated && "calibrated, ",
      prediction.grade,
    );
    return [
      renderPropertyLabel(name, unit),
      h("b", null, prediction.text),
      [renderIntervalBar(prediction, scale), prediction.interval, prediction.open_ended && ", or far beyond"],
      result.lab[name],
      [grade, prediction.caveat && h("small", null, prediction.caveat)],
      method,
    ];
  });
  return createTable(["Property", "Predicted", "90% interval", "Lab value", "Grade", "Lab method"], rows);
}

function renderPredictionsCard(result, properties) {
  const predictedProperties = properties.filter(({ name }) => result.values[name]);
  const isShownByDefault = (property) => property.leading || property.name in result.lab;
  const screeningProperties = predictedProperties.filter((property) => !isShownByDefault(property));
  return createCard(
    "Predictions",
    result.texture && h("p", null, `USDA texture class: ${result.texture}`),
    renderPredictionTable(result, predictedProperties.filter(isShownByDefault)),
    screeningProperties.length > 0 &&
      h(
        "details",
        null,
        h("summary", null, `${screeningProperties.length} more, screening only`),
        renderPredictionTable(result, screeningProperties),
      ),
    h(
      "details",
      null,
      h("summary", null, "Grade definitions"),
      renderGlossary(["Quantitative", "Approximate", "Screening only", "90% interval"]),
    ),
  );
}

function renderFilesCard({ scans, metadata }) {
  const rows = scans.map((scan) => [
    [scan.name, scan.file_name !== scan.name && h("small", null, scan.file_name)],
    scan.scanned_at && formatDateTime(scan.scanned_at),
    scan.instrument,
    scan.used ? "yes" : "no",
  ]);
  const metadataEntries = Object.entries(metadata ?? {})
    .slice(0, MAX_METADATA_ENTRIES)
    .map(([key, value]) => [key, typeof value === "string" ? value : JSON.stringify(value)]);
  return createCard(
    "Files",
    createTable(["Scan", "Scanned", "Instrument", "Used"], rows),
    metadata && createDefinitionList(metadataEntries),
  );
}

/** Plot a property over time, with one series for each predictor. Returns null for fewer than two predictions. */
function renderPropertyHistoryChart(results, property, calibrations) {
  const seriesLabels = [...new Set(results.map((result) => formatPredictorLabel(result, calibrations)))];
  const points = results
    .filter((result) => result.values[property.name])
    .map((result) => ({
      timestampMs: Date.parse(result.scanned_at ?? result.created_at),
      seriesIndex: seriesLabels.indexOf(formatPredictorLabel(result, calibrations)),
      ...result.values[property.name],
    }));
  if (points.length < 2) return null;
  return renderHistoryChart(points, formatPropertyWithUnit(property.name, property.unit), seriesLabels);
}

/** `property` is undefined if no result of the sample has predictions. */
function renderHistoryTable(results, property, calibrations) {
  const rows = results.map((result) => [
    createLink(["batch", result.batch_id], formatDateTime(result.created_at)),
    result.scanned_at && formatDateTime(result.scanned_at),
    [renderStatus(result.status), result.superseded_by && h("small", null, "superseded")],
    formatPredictorLabel(result, calibrations),
    property && renderPrediction(result.values[property.name], property),
  ]);
  const propertyHeader = property && renderPropertyLabel(property.name, property.unit);
  return createTable(["Predicted", "Scanned", "Status", "Calibration or model", propertyHeader], rows);
}

function renderHistoryCard({ history: results, properties }, calibrations) {
  const historyContainer = h("div");
  const propertySelect = createPropertySelect(properties, updateHistory);
  function updateHistory() {
    const property = properties[propertySelect.selectedIndex];
    setChildren(
      historyContainer,
      property && renderPropertyHistoryChart(results, property, calibrations),
      renderHistoryTable(results, property, calibrations),
    );
  }
  updateHistory();
  return createCard(
    "History",
    properties.length > 0 && createRow(createField("Property", propertySelect)),
    historyContainer,
    renderPredictionLegend(),
  );
}

/** Fetch the spectra of the first scans, and skip any whose request fails. */
async function fetchScanSpectra(resultPath, scans) {
  const requests = scans.slice(0, MAX_PLOTTED_SPECTRA).map(async (scan, scanIndex) => {
    const spectrum = await api.getJson(`${resultPath}/spectrum`, { scan: scanIndex }).catch(() => null);
    const isExcluded = !scan.used && scans.length > 1;
    return spectrum && { id: isExcluded ? `${scan.name} (excluded)` : scan.name, ...spectrum };
  });
  return (await Promise.all(requests)).filter(Boolean);
}

function renderMessages({ status, messages }) {
  return messages.map(({ text }, index) => {
    const isRejectionReason = status === "rejected" && index === 0;
    return h("p", { class: isRejectionReason ? "error" : "notice" }, text);
  });
}

/** Render `#/sample/{resultId}`. */
export async function renderSampleView(resultId) {
  const path = `results/${encodeURIComponent(resultId)}`;
  const [sample, calibrations] = await Promise.all([api.getJson(`${path}/view`), api.fetchCalibrations()]);
  const { answer: result, range_nm: rangeNm } = sample;
  const spectra = await fetchScanSpectra(path, sample.scans);
  return [
    renderWorkflowSteps("scan", result.batch_id),
    h("h1", null, result.id),
    createHint(
      renderStatus(result.status),
      " · batch ",
      createLink(["batch", result.batch_id], formatBatchLabel(result)),
      ` · ${formatPredictorLabel(result, calibrations)}`,
      rangeNm && ` · ${rangeNm.join("–")} nm`,
    ),
    result.superseded_by &&
      createNotice("These scans have a ", createLink(["sample", result.superseded_by], "newer prediction"), "."),
    renderMessages(result),
    hasPredictions(result) && renderPredictionsCard(result, sample.properties),
    h(
      "div",
      { class: "columns" },
      spectra.length > 0 && createCard("Spectrum", renderSpectraChart(spectra)),
      renderFilesCard(sample),
    ),
    renderHistoryCard(sample, calibrations),
  ];
}
