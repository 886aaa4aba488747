// Display names of properties, batches, calibrations and models, and the page's glossary.

import { createDefinitionList, h } from "./dom.js";
import { formatCount, formatDateTime, setDisplayPrecision } from "./formatting.js";

const SHORT_ID_LENGTH = 6;

const GLOSSARY = {
  "90% interval": "The prediction interval that should contain the lab value for 90% of samples.",
  Coverage: "The percentage of lab values that were inside their intervals. It should be near 90%.",
  RMSE: "Root mean squared error: the typical prediction error, in the property's unit.",
  Bias: "The mean error: predicted value minus lab value.",
  "R²":
    "The fraction of the variance between soils that the predictions explain. " +
    "1 is perfect, and 0 is no better than predicting the mean.",
  RPIQ: "The interquartile range of the lab values, divided by the RMSE. Above 2 is useful.",
  Quantitative: "Can replace a lab analysis, within its interval. This grade requires a validation.",
  Approximate: "Suitable for mapping and rough estimates.",
  "Screening only": "Suitable for ranking samples. Never use it to set a fertiliser rate.",
  "Test set": "Soils from the model's spectral library that were excluded from its training.",
};

let propertyLabels = new Map();
let displayTerms = new Map();

/** Return whether {@link setVocabulary} has been called. */
export function isVocabularyLoaded() {
  return propertyLabels.size > 0;
}

/** Store the response of `GET /v1/vocabulary`. */
export function setVocabulary({ labels, words, precision }) {
  setDisplayPrecision(precision);
  propertyLabels = new Map(Object.entries(labels));
  displayTerms = new Map(Object.entries(words));
}

/** Return the label of a property, such as "Organic carbon" for `oc`, or the name of a custom property. */
export function getPropertyLabel(propertyName) {
  return propertyLabels.get(propertyName) ?? propertyName;
}

/** Return the unit to display, which is empty for pH. */
export function formatUnit(unit) {
  return unit === "pH" ? "" : unit;
}

/** Format a property as "Organic carbon (g/kg)". */
export function formatPropertyWithUnit(propertyName, unit) {
  return getPropertyLabel(propertyName) + (formatUnit(unit) ? ` (${unit})` : "");
}

/** Render a property's label with its unit in smaller text, for a table cell. */
export function renderPropertyLabel(propertyName, unit) {
  return [getPropertyLabel(propertyName), h("small", null, formatUnit(unit))];
}

/** Replace each backtick-quoted API name in a message from the service with its display term. */
export function formatMessage(text) {
  return text.replace(/`([^`]+)`/g, (_match, apiName) => displayTerms.get(apiName) ?? apiName);
}

/** Format a batch as its source and creation time. */
export function formatBatchLabel(batch) {
  return `${batch.source} (${formatDateTime(batch.created_at)})`;
}

/** Format a model as `name@version`, which the API also accepts as a model reference. */
export function formatModelVersion(model) {
  return `${model.name}@${model.version}`;
}

/** Abbreviate an ID to its last characters. */
export function formatShortId(id) {
  return `…${id.slice(-SHORT_ID_LENGTH)}`;
}

/**
 * Format a label that distinguishes a calibration from others with the same name.
 * If `calibrations` contains the one that it extends, the label names that too.
 */
export function formatCalibrationLabel(calibration, calibrations = []) {
  const details = [
    formatDateTime(calibration.created_at),
    formatCount(calibration.samples, "sample"),
    formatShortId(calibration.id),
  ];
  const parent = calibrations.find(({ id }) => id === calibration.extends);
  if (parent) details.push(`extends ${formatShortId(parent.id)}`);
  return `${calibration.name} (${details.join(", ")})`;
}

/** Render the definitions of `terms`, by default the whole glossary. */
export function renderGlossary(terms = Object.keys(GLOSSARY)) {
  return createDefinitionList(terms.map((term) => [term, GLOSSARY[term]]));
}
