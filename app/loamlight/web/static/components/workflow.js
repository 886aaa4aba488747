// The workflow from scans to a report: the step indicator, and the recommended next step for a batch.

import { createButtonLink, createRow, h } from "../dom.js";

// `getHref` takes a URL-encoded batch ID, which may be missing. A step without an href is shown as plain text.
const WORKFLOW_STEPS = {
  scan: { title: "Scan", getHref: (batchId) => (batchId ? `#/batch/${batchId}` : "#/") },
  select: { title: "Select samples", getHref: (batchId) => batchId && `#/calibrate/${batchId}` },
  calibrate: {
    title: "Lab sheet and calibration",
    getHref: (batchId) => (batchId ? `#/calibrate/${batchId}` : "#/calibrations"),
  },
  validate: { title: "Validate", getHref: (batchId) => batchId && `#/validate/${batchId}` },
  monitor: { title: "Monitor the instrument", getHref: (batchId) => `#/checks/${batchId ?? ""}` },
  report: { title: "Report", getHref: (batchId) => batchId && `#/report/${batchId}` },
};

const GRADES_ASCENDING = ["screening only", "approximate", "quantitative"];

// Cached for the views that do not fetch the batch themselves.
const completedStepsByBatchId = new Map();

/** Cache which steps a batch has completed. `batch` is the response of `GET /v1/batches/{id}/view`. */
export function recordCompletedSteps({ batch_id: batchId, basis }) {
  const isCalibrated = Boolean(basis.calibration);
  completedStepsByBatchId.set(batchId, {
    scan: true,
    select: isCalibrated,
    calibrate: isCalibrated,
    validate: isCalibrated && basis.validations.length > 0,
    monitor: basis.check_soils.length > 0,
  });
}

/**
 * Render the step indicator.
 * @param {string} currentStep A key of `WORKFLOW_STEPS`.
 * @param {string} [batchId]
 * @param {string[]} [extraCompletedSteps] Steps to mark as completed, in addition to those cached for the batch.
 */
export function renderWorkflowSteps(currentStep, batchId, extraCompletedSteps = []) {
  const completedSteps = completedStepsByBatchId.get(batchId) ?? { scan: Boolean(batchId) };
  const items = Object.entries(WORKFLOW_STEPS).map(([step, { title, getHref }]) => {
    const href = getHref(batchId && encodeURIComponent(batchId));
    const isCompleted = completedSteps[step] || extraCompletedSteps.includes(step);
    const screenReaderText = isCompleted && h("span", { class: "visually-hidden" }, ", completed");
    const label = h(href ? "a" : "span", { href }, title, screenReaderText);
    return h("li", { class: isCompleted && "completed", "aria-current": step === currentStep && "step" }, label);
  });
  return h("nav", { class: "workflow-steps", "aria-label": "Workflow steps" }, h("ol", null, items));
}

/** Render a "Next:" banner with an instruction and its buttons. */
export function renderNextStep(instruction, ...buttons) {
  return h("div", { class: "next-step" }, h("p", null, h("b", null, "Next: "), instruction), createRow(buttons));
}

/** Return whether the validated grade of any property differs from its best grade among the batch's OK results. */
function hasOutdatedGrades({ basis, results, properties }) {
  const okResults = results.filter((result) => result.status === "ok");
  return properties.some(({ name }) => {
    const resultGrades = new Set(okResults.map((result) => result.values[name]?.grade));
    const bestGrade = GRADES_ASCENDING.findLast((grade) => resultGrades.has(grade));
    return name in basis.grades && bestGrade !== undefined && bestGrade !== basis.grades[name];
  });
}

/**
 * Render the recommended next step for a batch.
 * @param {object} batch The response of `GET /v1/batches/{id}/view`.
 * @param {object[]} calibrations All calibrations.
 * @param {(label: string) => Element} createPredictAgainButton Creates a button that opens the "Predict again" form.
 */
export function renderBatchNextStep(batch, calibrations, createPredictAgainButton) {
  const { batch_id: batchId, basis } = batch;
  if (batch.failed_checks.length) {
    return renderNextStep(
      "fix the instrument problem, then rescan these samples.",
      createButtonLink(`#/checks/${batchId}`, "Open quality control"),
    );
  }
  const soilResults = batch.results.filter((result) => result.status !== "white reference");
  if (soilResults.every((result) => result.status === "rejected")) {
    return renderNextStep(
      "no sample has predictions. Each row gives the reason.",
      createButtonLink("#/", "Upload other scans"),
    );
  }
  if (!basis.calibration) {
    const hasActiveCalibration = calibrations.some((calibration) => !calibration.retired_at);
    const selectSamplesLink = createButtonLink(`#/calibrate/${batchId}`, "Select calibration samples", {
      isPrimary: !hasActiveCalibration,
    });
    if (hasActiveCalibration) {
      return renderNextStep(
        "these predictions are not calibrated. Apply an existing calibration, or create a new one.",
        createPredictAgainButton("Apply a calibration"),
        selectSamplesLink,
      );
    }
    return renderNextStep(
      "send about 25 of these samples to the lab, to calibrate the predictions for your instrument and soils.",
      selectSamplesLink,
    );
  }
  if (!basis.validations.length) {
    return renderNextStep(
      "measure the calibration's error on a validation set of about 30 other samples.",
      createButtonLink(`#/validate/${batchId}`, "Validate"),
    );
  }
  if (hasOutdatedGrades(batch)) {
    return renderNextStep(
      "a validation has changed the grades since this batch was predicted.",
      createPredictAgainButton("Predict with the new grades"),
    );
  }
  if (!basis.check_soils.length) {
    return renderNextStep(
      "scan a check soil with each batch, to detect instrument drift.",
      createButtonLink(`#/checks/${batchId}`, "Set up a check soil"),
    );
  }
  return renderNextStep(
    "send the results to your client.",
    createButtonLink(`#/report/${batchId}`, "Create the report"),
  );
}
