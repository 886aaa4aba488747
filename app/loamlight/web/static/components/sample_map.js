// A map of sample locations, to scale and with north up. It uses no map tiles, so it works offline.

import { getMinMax } from "../collections.js";
import { createSvgElement, h } from "../dom.js";
import { formatNumber } from "../formatting.js";

const WIDTH_PX = 520;
const HEIGHT_PX = 340;
const MARGIN_PX = 26;
// style.css defines the colours `.shade-0` to `.shade-4`.
const SHADE_COUNT = 5;
const METERS_PER_DEGREE = 111_195;
// Replaces a zero extent, which occurs when all samples have the same latitude or longitude.
const FALLBACK_EXTENT_DEGREES = 1e-4;
// A longitude range wider than this is assumed to cross the antimeridian.
const MAX_LONGITUDE_RANGE_DEGREES = 300;
const MAX_LARGE_MARKER_COUNT = 300;

/** Divide predictions into up to `SHADE_COUNT` quantile classes. Returns the shade lookup and the legend. */
function createQuantileScale(predictions) {
  const sortedPredictions = predictions.toSorted((first, second) => first.value - second.value);
  const quantiles = Array.from(
    { length: SHADE_COUNT },
    (_, index) => sortedPredictions[Math.floor((index * sortedPredictions.length) / SHADE_COUNT)]?.value,
  );
  const lowerBounds = [...new Set(quantiles)];

  // Ties can leave fewer classes than shades. The classes then still span the lightest to the darkest shade.
  function getShade(prediction) {
    const classIndex = lowerBounds.findLastIndex((lowerBound) => lowerBound <= prediction.value);
    return Math.round((classIndex * (SHADE_COUNT - 1)) / Math.max(lowerBounds.length - 1, 1));
  }

  const legendItems = [...Map.groupBy(sortedPredictions, getShade)].map(([shade, classPredictions]) => {
    const minText = classPredictions[0].text;
    const maxText = classPredictions.at(-1).text;
    const label = minText === maxText ? minText : `${minText} to ${maxText}`;
    return h("li", { class: `shade-${shade}` }, h("span", null, label));
  });
  return { getShade, legend: h("ul", { class: "legend" }, legendItems) };
}

/** Fit an equirectangular projection of `[longitude, latitude]` points to the map area. */
function fitProjection(points) {
  const [south, north] = getMinMax(points.map(([, latitude]) => latitude));
  const [minLongitude, maxLongitude] = getMinMax(points.map(([longitude]) => longitude));
  const crossesAntimeridian = maxLongitude - minLongitude > MAX_LONGITUDE_RANGE_DEGREES;
  const centerLatitude = (south + north) / 2;
  const longitudeScale = Math.cos((centerLatitude / 180) * Math.PI);

  // An easting is in degrees of latitude, so that both axes have the same scale.
  function computeEasting([longitude]) {
    return (crossesAntimeridian && longitude < 0 ? longitude + 360 : longitude) * longitudeScale;
  }

  const [west, east] = getMinMax(points.map(computeEasting));
  const pixelsPerDegree = Math.min(
    (WIDTH_PX - 2 * MARGIN_PX) / (east - west || FALLBACK_EXTENT_DEGREES),
    (HEIGHT_PX - 3 * MARGIN_PX) / (north - south || FALLBACK_EXTENT_DEGREES),
  );

  function projectPoint(point) {
    const [, latitude] = point;
    return {
      x: WIDTH_PX / 2 + (computeEasting(point) - (west + east) / 2) * pixelsPerDegree,
      y: (HEIGHT_PX - MARGIN_PX) / 2 - (latitude - centerLatitude) * pixelsPerDegree,
    };
  }

  return { projectPoint, pixelsPerDegree };
}

/** Render a scale bar of the largest power of ten, in metres, that fits in half the map's width. */
function renderScaleBar(pixelsPerDegree) {
  const halfWidthMeters = ((WIDTH_PX / 2) * METERS_PER_DEGREE) / pixelsPerDegree;
  const lengthMeters = 10 ** Math.floor(Math.log10(halfWidthMeters));
  const lengthPx = (lengthMeters * pixelsPerDegree) / METERS_PER_DEGREE;
  const label = lengthMeters < 1000 ? `${formatNumber(lengthMeters)} m` : `${lengthMeters / 1000} km`;
  return [
    createSvgElement("path", { class: "reference-line", d: `M12 ${HEIGHT_PX - 14}v5h${lengthPx}v-5` }),
    createSvgElement("text", { x: 14, y: HEIGHT_PX - 18 }, label),
  ];
}

/**
 * Render the map and its legend. Each marker links to its sample.
 * @param {object[]} results Results that have a `point` of `[longitude, latitude]`.
 * @param {string} propertyName The property that determines each marker's colour.
 * @param {Set<string>} selectedResultIds The results to highlight.
 */
export function renderSampleMap(results, propertyName, selectedResultIds) {
  const { projectPoint, pixelsPerDegree } = fitProjection(results.map((result) => result.point));
  const { getShade, legend } = createQuantileScale(
    results.map((result) => result.values[propertyName]).filter(Boolean),
  );
  const radius = results.length > MAX_LARGE_MARKER_COUNT ? 3 : 6;
  const markers = results.map((result) => {
    const prediction = result.values[propertyName];
    const { x, y } = projectPoint(result.point);
    const classNames = ["map-marker", prediction ? `shade-${getShade(prediction)}` : "no-value"];
    if (selectedResultIds.has(result.result_id)) classNames.push("selected");
    const tooltip = createSvgElement("title", null, `${result.id}: ${prediction?.text ?? "no value"}`);
    const attributes = { class: classNames.join(" "), r: radius, cx: x.toFixed(1), cy: y.toFixed(1) };
    const circle = createSvgElement("circle", attributes, tooltip);
    return createSvgElement("a", { href: `#/sample/${result.result_id}`, tabindex: -1 }, circle);
  });
  const northArrow = createSvgElement("text", { x: WIDTH_PX - 10, y: HEIGHT_PX - 10, "text-anchor": "end" }, "N ↑");
  const attributes = { viewBox: `0 0 ${WIDTH_PX} ${HEIGHT_PX}`, role: "img", "aria-label": "Sample map", class: "map" };
  return [createSvgElement("svg", attributes, markers, renderScaleBar(pixelsPerDegree), northArrow), legend];
}
