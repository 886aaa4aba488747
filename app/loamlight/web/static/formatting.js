// Formatting of numbers, dates and counts.

/** Shown in place of a missing value. */
export const MISSING_VALUE = "–";

let displayPrecision;

/** Set the rounding rule for {@link formatNumber}: the `precision` field of `GET /v1/vocabulary`. */
export function setDisplayPrecision(precision) {
  displayPrecision = precision;
}

/** Round a statistic or an axis tick by the service's rule. Predictions arrive already formatted. */
export function formatNumber(value) {
  if (value == null) return MISSING_VALUE;
  const { decimals_by_magnitude: decimalsByMagnitude, significant_digits: significantDigits } = displayPrecision;
  const [, decimals] = decimalsByMagnitude.find(([minMagnitude]) => Math.abs(value) >= minMagnitude) ?? [];
  const roundedText = decimals === undefined ? value.toPrecision(significantDigits) : value.toFixed(decimals);
  // Converting through Number drops trailing zeros.
  return String(Number(roundedText));
}

/** Format a fraction as a whole percentage. */
export function formatPercent(fraction) {
  return fraction == null ? MISSING_VALUE : `${Math.round(100 * fraction)}%`;
}

/** Format a timestamp in the browser's locale and time zone. */
export function formatDateTime(timestamp) {
  return new Date(timestamp).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

/** Format a count with its noun: "1 scan", "1,200 scans". */
export function formatCount(count, singularNoun) {
  return `${count.toLocaleString()} ${singularNoun}${count === 1 ? "" : "s"}`;
}
