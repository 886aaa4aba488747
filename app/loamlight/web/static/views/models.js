// The list of models, and each model's card.

import * as api from "../api.js";
import { createCard, createHint, createLink, createTable, h } from "../dom.js";
import { formatNumber, formatPercent, MISSING_VALUE } from "../formatting.js";
import { formatMessage, formatModelVersion, getPropertyLabel, renderGlossary, renderPropertyLabel } from "../labels.js";

// The keys of `coverage_by_part`, in display order.
const COVERAGE_SUBSETS = ["low", "middle", "high", "topsoil"];

function renderModelSummary(model) {
  const extent = model.narrowest_nm ? `any ${model.narrowest_nm} nm or more within` : "all of";
  const device = model.device === "cuda" ? "GPU" : "CPU";
  return [
    h("p", null, model.description),
    createHint(`Version ${model.version} · requires ${extent} ${model.range_nm.join("–")} nm · runs on the ${device}`),
  ];
}

function renderHeldOutLabsCard(model) {
  const rows = Object.entries(model.properties)
    .filter(([, property]) => property.other_labs)
    .map(([propertyName, { unit, grade, other_labs: metrics }]) => [
      renderPropertyLabel(propertyName, unit),
      grade,
      metrics.labs,
      formatNumber(metrics.rmse),
      formatNumber(metrics.worst_rmse),
      formatPercent(metrics.coverage),
      formatPercent(metrics.worst_coverage),
    ]);
  if (!rows.length) return null;
  return createCard(
    "Accuracy at labs excluded from training",
    createHint(
      "Each lab's soils were predicted, without a calibration, by networks trained without that lab. ",
      "Expect similar accuracy on your own instrument.",
    ),
    createTable(
      ["Property", "Grade", "Labs", "RMSE, median lab", "RMSE, worst lab", "90% coverage", "Coverage, worst lab"],
      rows,
    ),
  );
}

function renderTestSetCard(model) {
  const subsetHeader = ["Coverage by subset", h("small", null, "low / middle / high values / topsoils")];
  const headers = ["Property", "Lab method", "Grade", "R²", "RMSE", "Bias", "RPIQ", "90% coverage", subsetHeader];
  const rows = Object.entries(model.properties).map(([propertyName, { unit, method, grade, test: metrics }]) => [
    renderPropertyLabel(propertyName, unit),
    method,
    grade,
    metrics?.r2.toFixed(2) ?? MISSING_VALUE,
    formatNumber(metrics?.rmse),
    formatNumber(metrics?.bias),
    formatNumber(metrics?.rpiq),
    formatPercent(metrics?.coverage),
    COVERAGE_SUBSETS.map((subset) => formatPercent(metrics?.coverage_by_part[subset])).join(" / "),
  ]);
  const title = `Accuracy on the test set: ${model.rows.test.toLocaleString()} spectra from the model's library`;
  return createCard(title, createTable(headers, rows));
}

function renderWavelengthRangesCard({ properties, r2_by_range: r2ByRange }) {
  const rangeNames = Object.keys(r2ByRange);
  if (!rangeNames.length) return null;
  const rows = Object.keys(properties).map((propertyName) => [
    getPropertyLabel(propertyName),
    ...rangeNames.map((rangeName) => r2ByRange[rangeName][propertyName]?.toFixed(2) ?? MISSING_VALUE),
  ]);
  return createCard(
    "R² by instrument wavelength range, within the model's library",
    createTable(["Property", ...rangeNames], rows),
  );
}

function renderCreditCard({ sources, credit, licence }) {
  const rows = sources.map((source) => [
    source.name,
    source.rows,
    source.range_nm.join("–"),
    source.credit,
    source.licence,
  ]);
  return createCard(
    "Credit and licence",
    sources.length > 1
      ? createTable(["Data set", "Rows", "Range (nm)", "Credit", "Licence"], rows)
      : h("p", null, credit),
    h("p", null, licence),
  );
}

/** Render `#/models`. */
export async function renderModelListView() {
  const { models } = await api.getJson("models");
  const cards = models.map((model) =>
    createCard(createLink(["model", formatModelVersion(model)], model.name), renderModelSummary(model)),
  );
  return h("div", { class: "narrow" }, h("h1", null, "Models"), cards);
}

/** Render `#/model/{modelReference}`, where the reference is a name or `name@version`. */
export async function renderModelView(modelReference) {
  const path = `models/${encodeURIComponent(modelReference)}`;
  const [model, plotBlob] = await Promise.all([api.getJson(path), api.fetchBlob(`${path}/plot`).catch(() => null)]);
  const plotImage =
    plotBlob &&
    h("img", { class: "plot", src: URL.createObjectURL(plotBlob), alt: "A scatter plot for each property" });
  const cautionItems = model.cautions.map((caution) => h("li", null, formatMessage(caution)));
  return [
    h("h1", null, model.name),
    renderModelSummary(model),
    createCard("Glossary", renderGlossary()),
    renderHeldOutLabsCard(model),
    renderTestSetCard(model),
    renderWavelengthRangesCard(model),
    plotImage && createCard("Observed against predicted", plotImage),
    createCard("Do not use this model for", h("ul", null, cautionItems)),
    renderCreditCard(model),
  ];
}
