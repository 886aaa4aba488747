// The list of stored calibrations, and the import of a calibration file.

import * as api from "../api.js";
import { renderWorkflowSteps } from "../components/workflow.js";
import { createActionHandler, createCard, createField, createHint, createLink, createTable, h } from "../dom.js";
import { formatDateTime } from "../formatting.js";
import { formatModelVersion, formatShortId } from "../labels.js";
import { renderParentLink } from "./calibration_details.js";

function renderCalibrationTable(calibrations) {
  const rows = calibrations.map((calibration) => [
    [
      createLink(["calibration", calibration.id], calibration.name),
      calibration.retired_at && h("small", null, "retired"),
    ],
    formatDateTime(calibration.created_at),
    calibration.samples,
    formatShortId(calibration.id),
    calibration.extends && renderParentLink(calibration, calibrations),
    formatModelVersion(calibration.model),
  ]);
  return createTable(["Name", "Created", "Samples", "ID", "Extends", "Model"], rows);
}

function renderImportCard() {
  const fileInput = h("input", { type: "file", required: true });
  const output = h("div");
  const handleSubmit = createActionHandler(output, async () => {
    const calibration = await api.postJson("calibrations/import", api.buildFormData({ file: fileInput.files[0] }));
    location.hash = `#/calibration/${calibration.id}`;
  });
  const form = h(
    "form",
    { class: "row", onsubmit: handleSubmit },
    createField("Calibration file (.cal)", fileInput),
    h("button", null, "Import"),
  );
  return createCard(null, form, output);
}

/** Render `#/calibrations`. */
export async function renderCalibrationListView() {
  const calibrations = await api.fetchCalibrations();
  return [
    renderWorkflowSteps("calibrate"),
    h("h1", null, "Calibrations"),
    createHint(
      "A calibration uses about 25 lab results to adapt the predictions to your instrument and soils. ",
      "To create one, open a batch in the ",
      createLink(["history"], "history"),
      " and follow its steps.",
    ),
    createCard(null, calibrations.length ? renderCalibrationTable(calibrations) : "No calibrations yet."),
    renderImportCard(),
  ];
}
