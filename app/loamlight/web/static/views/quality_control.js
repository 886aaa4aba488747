// The quality control view: check soils and their control charts.

import * as api from "../api.js";
import { renderControlChart } from "../components/charts.js";
import { renderNextStep, renderWorkflowSteps } from "../components/workflow.js";
import {
  createActionHandler,
  createButtonLink,
  createCard,
  createCheckboxField,
  createField,
  createHint,
  createLink,
  createRow,
  h,
  reloadView,
} from "../dom.js";
import { formatCount, formatDateTime } from "../formatting.js";
import { formatCalibrationLabel } from "../labels.js";

const MAX_LISTED_FAILURES = 3;

/** List the most recent failures. A failure of the latest scan is shown as an error, and older ones as notices. */
function renderRecentFailures(points) {
  return points
    .filter((point) => point.failure)
    .slice(-MAX_LISTED_FAILURES)
    .map((point) => {
      const batchLink = createLink(["batch", point.batch_id], formatDateTime(point.scanned_at));
      return h("p", { class: point === points.at(-1) ? "error" : "notice" }, batchLink, `: ${point.failure}.`);
    });
}

function renderInstrumentCharts({ instrument, model, calibration: calibrationId, limits, points }, calibrations) {
  const calibration = calibrations.find(({ id }) => id === calibrationId);
  const hasLimits = Object.keys(limits).length > 0;
  const charts = Object.keys(points[0]?.values ?? {}).map((propertyName) => {
    const propertyPoints = points.filter((point) => propertyName in point.values);
    return renderControlChart(propertyPoints, propertyName, limits[propertyName]);
  });
  return [
    h("h3", null, instrument ? `Instrument ${instrument}` : "Unnamed instrument"),
    createHint(
      `${formatCount(points.length, "scan")}, all predicted with `,
      calibration
        ? createLink(["calibration", calibration.id], formatCalibrationLabel(calibration))
        : `the uncalibrated model ${model.name}`,
      ". ",
      hasLimits
        ? "Grey points are the baseline for the control limits. Red points failed."
        : "Control limits require five scans.",
    ),
    renderRecentFailures(points),
    h("div", { class: "columns" }, charts),
  ];
}

async function renderCheckSoilCard(checkSoil, calibrations, output) {
  const path = `check-soils/${checkSoil.id}`;
  const { charts } = await api.getJson(`${path}/charts`);
  const handleRemove = createActionHandler(output, async () => {
    if (!confirm(`Remove the control charts of ${checkSoil.sample_id}? Its scans stay in the history.`)) return;
    await api.deleteResource(path);
    reloadView();
  });
  return createCard(
    checkSoil.sample_id,
    charts.length ? charts.map((chart) => renderInstrumentCharts(chart, calibrations)) : createHint("No scans yet."),
    createRow(h("button", { class: "align-right", onclick: handleRemove }, "Remove")),
  );
}

function renderRegistrationForm(output) {
  const sampleIdInput = h("input", { required: true, maxlength: 100 });
  const fromNowCheckbox = h("input", { type: "checkbox" });
  const handleSubmit = createActionHandler(output, async () => {
    await api.postJson("check-soils", { sample_id: sampleIdInput.value.trim(), from_now: fromNowCheckbox.checked });
    reloadView();
  });
  return h(
    "form",
    { class: "row", onsubmit: handleSubmit },
    createField("Check soil sample ID", sampleIdInput),
    createCheckboxField("Exclude earlier scans", fromNowCheckbox),
    h("button", null, "Register"),
  );
}

/** Render `#/checks/{batchId}`. With a `batchId`, the next step links to that batch's report. */
export async function renderQualityControlView(batchId) {
  const [{ check_soils: checkSoils }, calibrations] = await Promise.all([
    api.getJson("check-soils"),
    api.fetchCalibrations(),
  ]);
  const output = h("div");
  const cards = await Promise.all(checkSoils.map((checkSoil) => renderCheckSoilCard(checkSoil, calibrations, output)));
  const nextStepLink = batchId
    ? createButtonLink(`#/report/${encodeURIComponent(batchId)}`, "Create the report")
    : createButtonLink("#/", "Upload scans");
  return [
    renderWorkflowSteps("monitor", batchId),
    h("h1", null, "Quality control"),
    createHint(
      "Keep a jar of one soil as a check soil. Scan it with every batch, freshly packed and with the same sample ID. ",
      "A shift in its control chart means that the instrument has drifted.",
    ),
    renderRegistrationForm(output),
    output,
    checkSoils.length > 0 &&
      renderNextStep("scan the check soil with each batch. The report then includes that day's check.", nextStepLink),
    cards,
  ];
}
