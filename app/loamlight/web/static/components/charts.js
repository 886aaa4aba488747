// SVG charts with Cartesian axes: spectra, predicted against lab values, sample history and control charts.

import { getMinMax } from "../collections.js";
import { createSvgElement, h } from "../dom.js";
import { formatNumber } from "../formatting.js";
import { formatPropertyWithUnit, getPropertyLabel } from "../labels.js";

// style.css defines the colours `.series-0` to `.series-7`.
const SERIES_COLOR_COUNT = 8;
const MARGIN_PX = { left: 54, right: 16, top: 8, bottom: 38 };
const MIN_CHART_WIDTH_PX = 340;
const PAGE_PADDING_PX = 60;
const TARGET_TICK_COUNT = 5;
const DOMAIN_PADDING_FRACTION = 0.05;
const MIN_WAVELENGTH_NM = 350;
const MAX_WAVELENGTH_NM = 2500;

// The CSS class of the horizontal line for each field of a control chart's limits.
const CONTROL_LINE_CLASSES = {
  lower: "control-limit",
  upper: "control-limit",
  warning_lower: "warning-limit",
  warning_upper: "warning-limit",
  centre: "reference-line",
};

/** The maximum number of spectra to plot together, which is one for each series colour. */
export const MAX_PLOTTED_SPECTRA = SERIES_COLOR_COUNT;

function getSeriesClass(seriesIndex) {
  return `series-${seriesIndex % SERIES_COLOR_COUNT}`;
}

function renderSeriesLegend(labels) {
  const items = labels.map((label, index) => h("li", { class: getSeriesClass(index) }, h("span", null, label)));
  return h("ul", { class: "legend" }, items);
}

/** Limit the viewBox width to the viewport, so that text is not scaled down to an unreadable size on a phone. */
function getChartWidth(maxWidthPx) {
  return Math.min(maxWidthPx, Math.max(MIN_CHART_WIDTH_PX, innerWidth - PAGE_PADDING_PX));
}

/** Return ticks at multiples of 1, 2 or 5 times a power of ten. */
function computeTicks([min, max]) {
  const targetStep = (max - min) / TARGET_TICK_COUNT;
  const magnitude = 10 ** Math.floor(Math.log10(targetStep));
  // The factor 0.999 allows for floating-point error in `targetStep`.
  const step = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude >= targetStep * 0.999);
  const firstMultiple = Math.ceil(min / step);
  const tickCount = Math.floor(max / step) - firstMultiple + 1;
  return Array.from({ length: tickCount }, (_, index) => {
    const value = (firstMultiple + index) * step;
    return { value, label: formatNumber(value) };
  });
}

/** Return a padded `[min, max]`, which has a non-zero width even if all values are equal. */
function computeDomain(values) {
  const [min, max] = getMinMax(values);
  const padding = (max - min) * DOMAIN_PADDING_FRACTION || Math.abs(max) * DOMAIN_PADDING_FRACTION || 1;
  return [min - padding, max + padding];
}

/** Return a function that maps a value in the domain to a pixel coordinate, rounded to 0.1 px. */
function createLinearScale([domainMin, domainMax], startPx, endPx) {
  return (value) => {
    const fraction = (value - domainMin) / (domainMax - domainMin);
    return Number((startPx + fraction * (endPx - startPx)).toFixed(1));
  };
}

/** Render grid lines and axis labels, then the elements that `renderData(scaleX, scaleY)` returns. */
function renderChart({ width, height, xDomain, yDomain, xLabel, yLabel, xTicks, title, className }, renderData) {
  const { left, top } = MARGIN_PX;
  const right = width - MARGIN_PX.right;
  const bottom = height - MARGIN_PX.bottom;
  const [yMin, yMax] = yDomain;
  const scaleX = createLinearScale(xDomain, left, right);
  const scaleYUnclamped = createLinearScale(yDomain, bottom, top);
  const scaleY = (value) => scaleYUnclamped(Math.min(Math.max(value, yMin), yMax));

  const yAxis = computeTicks(yDomain).map(({ value, label }) => [
    createSvgElement("path", { class: "grid-line", d: `M${left} ${scaleY(value)}H${right}` }),
    createSvgElement("text", { x: left - 6, y: scaleY(value) + 4, "text-anchor": "end" }, label),
  ]);
  const xAxis = (xTicks ?? computeTicks(xDomain)).map(({ value, label, anchor = "middle" }) =>
    createSvgElement("text", { x: scaleX(value), y: bottom + 16, "text-anchor": anchor }, label),
  );
  const yLabelTransform = `translate(12 ${(top + bottom) / 2}) rotate(-90)`;
  return createSvgElement(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title, class: className },
    yAxis,
    xAxis,
    createSvgElement("text", { x: (left + right) / 2, y: height - 4, "text-anchor": "middle" }, xLabel),
    createSvgElement("text", { transform: yLabelTransform, "text-anchor": "middle" }, yLabel),
    renderData(scaleX, scaleY),
  );
}

/** Render a circle with a tooltip at pixel coordinates. `className` is added to the class `data-point`. */
export function renderDataPoint({ x, y, radius, className = "", tooltip }) {
  const attributes = { class: `data-point ${className}`, cx: x, cy: y, r: radius };
  return createSvgElement("circle", attributes, createSvgElement("title", null, tooltip));
}

/** Return the upper end of the reflectance axis: just above the data, and between 0.73 and 1.2. */
function computeMaxReflectance(spectra, model) {
  // Every 20th band is enough to scale the axis.
  const sampledValues = spectra.flatMap(({ reflectance }) =>
    reflectance.filter((_, bandIndex) => bandIndex % 20 === 10),
  );
  return Math.min(1.2, Math.max(0.7, ...sampledValues, ...(model?.training_range.high ?? [])) + 0.03);
}

/** Render one spectrum as a line, with gaps at missing bands. */
function renderSpectrumLine({ id, wavelengths, reflectance }, seriesIndex, scaleX, scaleY) {
  const isVisible = (bandIndex) =>
    reflectance[bandIndex] != null &&
    wavelengths[bandIndex] >= MIN_WAVELENGTH_NM &&
    wavelengths[bandIndex] <= MAX_WAVELENGTH_NM;
  const segments = wavelengths.map((wavelengthNm, bandIndex) => {
    if (!isVisible(bandIndex)) return "";
    const command = isVisible(bandIndex - 1) ? "L" : "M";
    return `${command}${scaleX(wavelengthNm)} ${scaleY(reflectance[bandIndex])}`;
  });
  const attributes = { class: `spectrum ${getSeriesClass(seriesIndex)}`, d: segments.join("") };
  return createSvgElement("path", attributes, createSvgElement("title", null, id));
}

function renderTrainingRange({ wavelengths_nm: wavelengthsNm, training_range: trainingRange }, scaleX, scaleY) {
  const formatVertex = (reflectance, bandIndex) => `${scaleX(wavelengthsNm[bandIndex])},${scaleY(reflectance)}`;
  const vertices = [...trainingRange.low.map(formatVertex), ...trainingRange.high.map(formatVertex).reverse()];
  return createSvgElement("polygon", { class: "training-range", points: vertices.join(" ") });
}

/**
 * Render reflectance spectra with a legend.
 * @param {{id: string, wavelengths: number[], reflectance: ?number[]}[]} spectra
 * @param {?object} [model] If present, the range of its training spectra is shaded.
 */
export function renderSpectraChart(spectra, model) {
  const layout = {
    title: "Spectra",
    width: getChartWidth(620),
    height: 300,
    xDomain: [MIN_WAVELENGTH_NM, MAX_WAVELENGTH_NM],
    yDomain: [0, computeMaxReflectance(spectra, model)],
    xLabel: "Wavelength (nm)",
    yLabel: "Reflectance",
  };
  const chart = renderChart(layout, (scaleX, scaleY) => [
    model && renderTrainingRange(model, scaleX, scaleY),
    spectra.map((spectrum, index) => renderSpectrumLine(spectrum, index, scaleX, scaleY)),
  ]);
  return [chart, renderSeriesLegend(spectra.map((spectrum) => spectrum.id))];
}

/**
 * Render a scatter plot of predicted against lab values, with a 1:1 line.
 * @param {{sample_id: string, lab: number, after: number, before?: ?number, suspect?: boolean}[]} points
 *   `after` is the prediction, `before` is the uncalibrated one (grey), and `suspect` marks an outlier (red).
 * @param {string} unit
 */
export function renderScatterPlot(points, unit) {
  const domain = computeDomain(points.flatMap((point) => [point.lab, point.after, point.before ?? point.lab]));
  const [min, max] = domain;
  const layout = {
    title: "Predicted against lab values",
    className: "scatter-plot",
    width: 320,
    height: 290,
    xDomain: domain,
    yDomain: domain,
    xLabel: `Lab value (${unit})`,
    yLabel: "Predicted",
  };
  return renderChart(layout, (scaleX, scaleY) => {
    const renderPrediction = (point, prediction, className) =>
      renderDataPoint({ x: scaleX(point.lab), y: scaleY(prediction), radius: 3, className, tooltip: point.sample_id });
    const identityLinePath = `M${scaleX(min)} ${scaleY(min)}L${scaleX(max)} ${scaleY(max)}`;
    return [
      createSvgElement("path", { class: "reference-line", d: identityLinePath }),
      points.map((point) => point.before != null && renderPrediction(point, point.before, "muted")),
      points.map((point) => renderPrediction(point, point.after, point.suspect ? "outlier" : "")),
    ];
  });
}

/** Return the `xDomain` and `xTicks` of a time axis that is labelled at its first and last timestamps. */
function computeTimeAxis(timestampsMs) {
  const [firstMs, lastMs] = getMinMax(timestampsMs);
  const createTick = (value, anchor) => {
    const label = new Date(value).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
    return { value, label, anchor };
  };
  const xTicks =
    firstMs === lastMs ? [createTick(firstMs, "middle")] : [createTick(firstMs, "start"), createTick(lastMs, "end")];
  return { xDomain: computeDomain(timestampsMs), xTicks };
}

/**
 * Render a sample's predictions and their intervals over time.
 * @param {object[]} points Predictions (`value`, `lower`, `upper`, `text`), each with `timestampMs` and `seriesIndex`.
 * @param {string} yLabel
 * @param {string[]} seriesLabels The legend entries, indexed by each point's `seriesIndex`.
 */
export function renderHistoryChart(points, yLabel, seriesLabels) {
  const layout = {
    title: `${yLabel} over time`,
    width: getChartWidth(1200),
    height: 280,
    ...computeTimeAxis(points.map((point) => point.timestampMs)),
    yDomain: computeDomain(points.flatMap((point) => [point.lower, point.upper])),
    yLabel,
  };
  const chart = renderChart(layout, (scaleX, scaleY) =>
    points.map(({ timestampMs, seriesIndex, value, lower, upper, text }) => {
      const x = scaleX(timestampMs);
      return [
        createSvgElement("path", { class: "reference-line", d: `M${x} ${scaleY(lower)}V${scaleY(upper)}` }),
        renderDataPoint({ x, y: scaleY(value), radius: 4, className: getSeriesClass(seriesIndex), tooltip: text }),
      ];
    }),
  );
  return [chart, renderSeriesLegend(seriesLabels)];
}

function getControlPointClass(point) {
  if (point.failure) return "outlier";
  return point.in_baseline ? "muted" : "";
}

/** Render a check soil's control chart for one property. `limits` is undefined with too few baseline scans. */
export function renderControlChart(points, propertyName, limits) {
  const limitNames = limits ? Object.keys(CONTROL_LINE_CLASSES) : [];
  const values = points.map((point) => point.values[propertyName]);
  const layout = {
    title: `Control chart of ${getPropertyLabel(propertyName)}`,
    width: 480,
    height: 240,
    ...computeTimeAxis(points.map((point) => Date.parse(point.scanned_at))),
    yDomain: computeDomain([...values, ...limitNames.map((limitName) => limits[limitName])]),
    yLabel: formatPropertyWithUnit(propertyName, limits?.unit),
  };
  return renderChart(layout, (scaleX, scaleY) => {
    const [left, right] = layout.xDomain.map(scaleX);
    const limitLines = limitNames.map((limitName) =>
      createSvgElement("path", {
        class: CONTROL_LINE_CLASSES[limitName],
        d: `M${left} ${scaleY(limits[limitName])}H${right}`,
      }),
    );
    const markers = points.map((point, index) =>
      renderDataPoint({
        x: scaleX(Date.parse(point.scanned_at)),
        y: scaleY(values[index]),
        radius: 4,
        className: getControlPointClass(point),
        tooltip: formatNumber(values[index]),
      }),
    );
    return [limitLines, markers];
  });
}
