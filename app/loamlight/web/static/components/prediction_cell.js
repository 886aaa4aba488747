// Display of one prediction: its value, grade and interval. The service rounds and formats the numbers.

import { createHint, createSvgElement, h } from "../dom.js";
import { MISSING_VALUE } from "../formatting.js";

const GRADE_ABBREVIATIONS = { quantitative: "Q", approximate: "A", "screening only": "S" };

/** Return whether a result has a predicted value for any property. */
export function hasPredictions(result) {
  return Object.keys(result.values).length > 0;
}

/** Return the CSS class of a grade, which is its first word. */
export function getGradeClass(grade) {
  return grade.split(" ")[0];
}

/** Format a result's status for display. */
export function formatStatus(status) {
  return status === "ok" ? "OK" : status;
}

/** Render a result's status in its colour. */
export function renderStatus(status) {
  return h("span", { class: `status ${status}` }, formatStatus(status));
}

/** Render a prediction's interval on the property's display scale, so that an uninformative interval fills the bar. */
export function renderIntervalBar({ value, lower, upper, grade }, [scaleMin, scaleMax]) {
  function scaleToPercent(propertyValue) {
    const percent = (100 * (propertyValue - scaleMin)) / (scaleMax - scaleMin);
    return Math.min(100, Math.max(0, percent)).toFixed(1);
  }
  return createSvgElement(
    "svg",
    {
      class: `interval-bar ${getGradeClass(grade)}`,
      viewBox: "0 0 100 6",
      preserveAspectRatio: "none",
      "aria-hidden": true,
    },
    createSvgElement("path", { class: "interval", d: `M${scaleToPercent(lower)} 3H${scaleToPercent(upper)}` }),
    createSvgElement("path", { class: "value-marker", d: `M${scaleToPercent(value)} 0V6` }),
  );
}

/** Render a table cell's content: the prediction, or a dash if there is none, and the lab value if there is one. */
export function renderPrediction(prediction, property, labValueText) {
  if (!prediction) return h("div", { class: "prediction" }, MISSING_VALUE);
  const { grade, caveat } = prediction;
  const gradeSymbols = GRADE_ABBREVIATIONS[grade] + (caveat ? "*" : "") + (prediction.open_ended ? "+" : "");
  const gradeTooltip = caveat ? `${grade}. ${caveat}` : grade;
  return h(
    "div",
    { class: `prediction ${getGradeClass(grade)}` },
    h("b", null, prediction.text),
    " ",
    h("abbr", { class: "grade", title: gradeTooltip }, gradeSymbols),
    renderIntervalBar(prediction, property.scale),
    h("small", null, prediction.interval),
    labValueText && h("small", { class: "lab-value" }, `lab ${labValueText}`),
  );
}

/** Render the explanation of the interval bars and grade symbols. */
export function renderPredictionLegend() {
  return createHint(
    "Each bar shows the 90% prediction interval: a wider interval means a less certain value. ",
    "Q quantitative, A approximate, S screening only. ",
    "* has a caveat; + the true value may be far beyond the prediction. Open the sample for details.",
  );
}
