// The model, calibration, instrument and replicate options that the upload form and the "Predict again" form share.

import * as api from "../api.js";
import { createField, createSelect, h } from "../dom.js";
import { formatCalibrationLabel } from "../labels.js";

/** Create a dropdown of the calibrations that are not retired. Its first option, `emptyLabel`, has an empty value. */
export function createCalibrationSelect(calibrations, emptyLabel) {
  const options = calibrations
    .filter((calibration) => !calibration.retired_at)
    .map((calibration) => [calibration.id, formatCalibrationLabel(calibration, calibrations)]);
  return createSelect([["", emptyLabel], ...options]);
}

/**
 * Create the calibration, model and instrument fields.
 * @param {?string} [initialCalibrationId] Preselected unless it is retired or deleted.
 * @returns {Promise<{fields: Element[], getValues: () => object}>} `getValues` returns the request fields.
 */
export async function createModelOptions(initialCalibrationId) {
  const [{ models }, calibrations] = await Promise.all([api.getJson("models"), api.fetchCalibrations()]);
  const modelNames = new Set(["default", ...models.filter((model) => model.current).map((model) => model.name)]);
  const modelSelect = createSelect([...modelNames].map((name) => [name, name]));
  const calibrationSelect = createCalibrationSelect(calibrations, "None");
  const instrumentInput = h("input", { maxlength: 100, size: 14, placeholder: "Serial number" });

  // A calibration determines its own model.
  function updateModelSelect() {
    modelSelect.disabled = Boolean(calibrationSelect.value);
  }

  function getValues() {
    const instrument = instrumentInput.value.trim() || null;
    if (calibrationSelect.value) return { instrument, calibration: calibrationSelect.value };
    return { instrument, model: modelSelect.value };
  }

  calibrationSelect.addEventListener("change", updateModelSelect);
  if ([...calibrationSelect.options].some((option) => option.value === initialCalibrationId)) {
    calibrationSelect.value = initialCalibrationId;
    updateModelSelect();
  }
  const fields = [
    createField("Calibration", calibrationSelect),
    createField("Model", modelSelect),
    createField("Instrument", instrumentInput),
  ];
  return { fields, getValues };
}

/**
 * Create the fields that set `group_by` and `groups`.
 * @param {object} options
 * @param {string} options.emptyLabel The label of the option that sends no `group_by`.
 * @param {boolean} [options.hasListOption] Whether to offer grouping by an uploaded list.
 * @param {() => void} options.onChange
 */
export function createReplicateOptions({ emptyLabel, hasListOption, onChange }) {
  const methods = [
    ["", emptyLabel],
    ["name", "By file name (A12_00000, A12_00001)"],
    ["every", "Every N scans"],
    ["folder", "By folder"],
    ["id", "By sample ID in a table"],
  ];
  if (hasListOption) methods.push(["list", "By a list"]);
  const methodSelect = createSelect(methods, { onchange: handleChange });
  const countInput = h("input", { type: "number", min: 1, max: 999, value: 3, required: true, onchange: handleChange });
  const listInput = h("input", { type: "file", required: true, onchange: handleChange });
  const countField = createField("Scans per sample (N)", countInput);
  const listField = createField("List with columns sample and scan", listInput);

  // A hidden input must also be disabled. Otherwise an invalid value blocks submission with no visible message.
  function updateVisibility() {
    countField.hidden = methodSelect.value !== "every";
    countInput.disabled = countField.hidden;
    listField.hidden = methodSelect.value !== "list";
    listInput.disabled = listField.hidden;
  }

  function handleChange() {
    updateVisibility();
    onChange();
  }

  function isValid() {
    return [countInput, listInput].every((input) => input.disabled || input.validity.valid);
  }

  function getValues() {
    const method = methodSelect.value;
    return {
      group_by: method === "every" ? `every:${countInput.value}` : method || undefined,
      groups: method === "list" ? listInput.files[0] : undefined,
    };
  }

  updateVisibility();
  return { fields: [createField("Replicate scans", methodSelect), countField, listField], isValid, getValues };
}
