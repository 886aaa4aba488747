// The USDA soil texture triangle.

import { createSvgElement } from "../dom.js";
import { renderDataPoint } from "./charts.js";

// Polylines of [clay %, sand %] vertices. The last one is the triangle's outline.
// prettier-ignore
const CLASS_BOUNDARIES = [
  [[0, 85], [10, 90]],
  [[0, 70], [15, 85]],
  [[20, 80], [20, 52], [7, 52], [7, 43]],
  [[20, 52], [27, 45], [55, 45]],
  [[35, 65], [35, 45]],
  [[27, 45], [27, 0]],
  [[40, 45], [40, 0]],
  [[27, 20], [40, 20], [60, 0]],
  [[0, 50], [27, 23]],
  [[0, 20], [12, 8], [12, 0]],
  [[0, 0], [100, 0], [0, 100], [0, 0]],
];

const CLASS_LABELS = [
  { label: "clay", clay: 60, sand: 20 },
  { label: "silty clay", clay: 43, sand: 8 },
  { label: "sandy clay", clay: 37, sand: 53 },
  { label: "clay loam", clay: 33, sand: 32 },
  { label: "silty clay l.", clay: 32, sand: 10 },
  { label: "sandy clay loam", clay: 24, sand: 61 },
  { label: "loam", clay: 17, sand: 41 },
  { label: "silt loam", clay: 13, sand: 22 },
  { label: "silt", clay: 4, sand: 7 },
  { label: "sandy loam", clay: 10, sand: 64 },
  { label: "l. sand", clay: 2, sand: 80 },
  { label: "sand", clay: 2, sand: 93 },
];

/** Map a texture to pixels. The triangle is 360 wide and 312 high, with its 100% sand corner at (20, 322). */
function projectTexture(clayPercent, sandPercent) {
  return { x: 20 + 3.6 * (100 - sandPercent - clayPercent / 2), y: 322 - 3.12 * clayPercent };
}

function renderBoundary(vertices) {
  const points = vertices.map(([clay, sand]) => projectTexture(clay, sand)).map(({ x, y }) => `${x},${y}`);
  return createSvgElement("polyline", { class: "reference-line", points: points.join(" ") });
}

function renderClassLabel({ label, clay, sand }) {
  return createSvgElement("text", { class: "texture-class-label", ...projectTexture(clay, sand) }, label);
}

function renderAxisLabel(label, { x, y, angleDegrees }) {
  const transform = `translate(${x} ${y}) rotate(${angleDegrees})`;
  return createSvgElement("text", { transform, "text-anchor": "middle" }, label);
}

/**
 * Render the triangle with one point for each sample.
 * @param {{id: string, clay: number, sand: number}[]} samples Clay and sand are in percent.
 */
export function renderTextureTriangle(samples) {
  return createSvgElement(
    "svg",
    { viewBox: "0 0 400 348", role: "img", "aria-label": "USDA texture triangle", class: "texture-triangle" },
    CLASS_BOUNDARIES.map(renderBoundary),
    CLASS_LABELS.map(renderClassLabel),
    renderAxisLabel("0 → 100% clay", { x: 98, y: 160, angleDegrees: -60 }),
    renderAxisLabel("0 → 100% silt", { x: 302, y: 160, angleDegrees: 60 }),
    renderAxisLabel("100% sand ← 0", { x: 200, y: 340, angleDegrees: 0 }),
    samples.map(({ id, clay, sand }) => renderDataPoint({ ...projectTexture(clay, sand), radius: 3, tooltip: id })),
  );
}
