// A calibration's cross-validation errors and its validations, shown in the calibration view and the batch view.

import { createHint, createLink, createTable, h } from "../dom.js";
import { formatDateTime, formatNumber, MISSING_VALUE } from "../formatting.js";
import { formatMessage, formatUnit, getPropertyLabel, renderPropertyLabel } from "../labels.js";

/** Render each property's RMSE before and after calibration, from the calibration's `report`. */
export function renderCalibrationMetrics(report) {
  const headers = [
    "Property",
    "Lab method",
    "Samples",
    "RMSE before",
    "RMSE after",
    "RMSE of site mean",
    "Grade before validation",
    "Assessment",
  ];
  const rows = Object.entries(report.properties).map(([propertyName, metrics]) => [
    renderPropertyLabel(propertyName, metrics.unit),
    metrics.method,
    metrics.samples,
    formatNumber(metrics.rmse_before),
    formatNumber(metrics.rmse_after),
    formatNumber(metrics.rmse_site_mean),
    metrics.grade ?? MISSING_VALUE,
    formatMessage(metrics.text),
  ]);
  const derivedPropertyNotes = Object.entries(report.followers ?? {}).map(
    ([derivedName, sourceName]) =>
      `${getPropertyLabel(derivedName)} has no lab values, and is adjusted with ${getPropertyLabel(sourceName)}. `,
  );
  return [
    createTable(headers, rows),
    createHint(
      "RMSE is the typical prediction error, in the lab's unit. ",
      "It is cross-validated: each soil is predicted from the other soils only. ",
      derivedPropertyNotes,
      "All other properties are the model's uncalibrated predictions.",
    ),
  ];
}

function renderValidationErrors(validation) {
  return Object.entries(validation.properties).map(([propertyName, { rmse, bias, unit }]) => {
    const errors = `RMSE ${formatNumber(rmse)}, bias ${formatNumber(bias)} ${formatUnit(unit)}`;
    return h("div", null, `${getPropertyLabel(propertyName)}: ${errors}`);
  });
}

/** Render a calibration's validations, newest first, and the resulting grades. */
export function renderValidationList({ validations, grades }) {
  if (!validations.length)
    return createHint("This calibration has not been validated, so no property is quantitative.");
  const rows = validations
    .toReversed()
    .map((validation) => [
      [
        createLink(["validation", validation.id], validation.name),
        validation.withdrawn_at && h("small", null, "withdrawn"),
      ],
      formatDateTime(validation.created_at),
      validation.samples,
      renderValidationErrors(validation),
    ]);
  const gradeTexts = Object.entries(grades).map(
    ([propertyName, grade]) => `${getPropertyLabel(propertyName)}, ${grade}`,
  );
  return [
    createTable(["Validation", "Created", "Samples", "Errors"], rows),
    createHint(`Current grades: ${gradeTexts.join("; ")}.`),
  ];
}
