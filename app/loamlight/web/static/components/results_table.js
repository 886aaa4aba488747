// A batch's results table, with search, sorting and pagination. Only the current page is in the DOM.

import { createField, createLink, createRow, createSelect, h, setChildren } from "../dom.js";
import { formatCount, MISSING_VALUE } from "../formatting.js";
import { formatUnit } from "../labels.js";
import {
  formatStatus,
  getGradeClass,
  hasPredictions,
  renderPrediction,
  renderPredictionLegend,
  renderStatus,
} from "./prediction_cell.js";
import { getVisibleProperties, renderPropertyCheckboxes } from "./property_selector.js";

const PAGE_SIZE = 100;
// Distinguishes a property's sort key from those of the fixed columns, since a custom property may be named "Status".
const PROPERTY_SORT_PREFIX = ".";
const NATURAL_ORDER = new Intl.Collator("en", { numeric: true });

// Short labels by message code. Any other code is shown with spaces for its underscores.
const MESSAGE_LABELS = {
  other_instrument: "outlier for the model",
  outside_calibration: "outlier for the calibration",
  other_moisture: "different moisture content",
  check_failed: "instrument check failed",
  beyond_training: "extreme value",
  withheld: "some values withheld",
  contradicted: "inconsistent value",
  encoding_assumed: "check the sample ID",
  passed_over: "columns ignored",
  detector_step: "step between detectors",
};

function getSortValue(result, sortKey) {
  if (sortKey === "Sample") return result.id;
  if (sortKey === "Status") return result.status;
  if (sortKey === "Texture") return result.texture;
  return result.values[sortKey.slice(PROPERTY_SORT_PREFIX.length)]?.value;
}

/** Compare two sort values. Missing values sort last in both directions. */
function compareValues(first, second, direction) {
  if (first == null || second == null) return Number(first == null) - Number(second == null);
  return direction * (typeof first === "string" ? NATURAL_ORDER.compare(first, second) : first - second);
}

function filterAndSortResults(results, { search, status, sort: sortKey, direction }) {
  const searchText = search.trim().toLowerCase();
  const matches = results.filter(
    (result) => result.id.toLowerCase().includes(searchText) && (!status || result.status === status),
  );
  if (!sortKey) return matches;
  return matches.sort((first, second) =>
    compareValues(getSortValue(first, sortKey), getSortValue(second, sortKey), direction),
  );
}

/** Return short labels for a predicted result's messages, or the full reason for a rejected result. */
function summarizeMessages(result) {
  if (!hasPredictions(result)) return result.status === "rejected" ? result.messages[0].text : "";
  const labels = result.messages.map(({ code }) => MESSAGE_LABELS[code] ?? code.replaceAll("_", " "));
  return [...new Set(labels)].join(", ");
}

function renderSampleCell(result, checkbox) {
  const [usedScanCount, scanCount] = result.scans;
  const scanCountText = (usedScanCount < scanCount ? `${usedScanCount} of ` : "") + formatCount(scanCount, "scan");
  const sampleLink = createLink(["sample", result.result_id], result.id);
  const label = h("div", null, sampleLink, scanCount > 1 && h("small", null, scanCountText));
  return h("th", { scope: "row" }, h("div", null, checkbox, label));
}

/** Render the cells after the sample's. Without predictions, the status cell spans the rest of the row. */
function renderResultCells(result, properties, hasTextureColumn) {
  const summary = summarizeMessages(result);
  const title = result.messages.map((message) => message.text).join(" ");
  const statusContent = [renderStatus(result.status), summary && h("small", null, summary)];
  if (!hasPredictions(result)) {
    const colspan = 1 + properties.length + (hasTextureColumn ? 1 : 0);
    return h("td", { title, colspan }, statusContent);
  }
  return [
    h("td", { title }, statusContent),
    properties.map((property) =>
      h("td", null, renderPrediction(result.values[property.name], property, result.lab[property.name])),
    ),
    hasTextureColumn && h("td", null, result.texture ?? MISSING_VALUE),
  ];
}

/** The results table with its property checkboxes, filters and pagination buttons. */
export class ResultsTable {
  #batch;
  #state;
  #updateState;
  #onSelectionChange;
  #selectedResultIds;
  #hasTextureColumn;
  #headerRow = h("tr");
  #tableBody = h("tbody");
  #scrollContainer = h(
    "div",
    { class: "table-container", onscroll: () => this.#updateState({ scroll: this.#scrollContainer.scrollTop }) },
    h("table", { class: "results" }, h("thead", null, this.#headerRow), this.#tableBody),
  );
  #pageStatus = h("span", { role: "status", class: "align-right" });
  #previousButton = h("button", { onclick: () => this.#updateQuery({ page: this.#state.page - 1 }) }, "Previous");
  #nextButton = h("button", { onclick: () => this.#updateQuery({ page: this.#state.page + 1 }) }, "Next");

  /**
   * @param {object} batch The response of `GET /v1/batches/{id}/view`.
   * @param {{state: object, updateState: Function}} viewState From `loadBatchState`.
   * @param {() => void} onSelectionChange Called after the selected rows or properties change.
   */
  constructor(batch, { state, updateState }, onSelectionChange) {
    this.#batch = batch;
    this.#state = state;
    this.#updateState = updateState;
    this.#onSelectionChange = onSelectionChange;
    this.#selectedResultIds = new Set(state.ticks);
    this.#hasTextureColumn = batch.results.some((result) => result.texture);
  }

  /** Return the table and its controls, restored to the stored state. */
  render() {
    const { results, properties } = this.#batch;
    const searchInput = h("input", {
      type: "search",
      value: this.#state.search,
      oninput: () => this.#updateQuery({ search: searchInput.value }),
    });
    const statuses = [...new Set(results.map((result) => result.status))];
    const statusSelect = createSelect([["", "All"], ...statuses.map((status) => [status, formatStatus(status)])], {
      onchange: () => this.#updateQuery({ status: statusSelect.value }),
    });
    statusSelect.value = this.#state.status;
    this.#updateTable();
    // scrollTop can be set only after the caller has attached the table to the document.
    requestAnimationFrame(() => {
      this.#scrollContainer.scrollTop = this.#state.scroll;
    });
    return [
      properties.length > 0 &&
        renderPropertyCheckboxes(properties, this.#state.properties, (names) => this.#selectProperties(names)),
      createRow(
        createField("Search samples", searchInput),
        createField("Status", statusSelect),
        this.#pageStatus,
        this.#previousButton,
        this.#nextButton,
      ),
      this.#scrollContainer,
      renderPredictionLegend(),
    ];
  }

  /** Change the filter, sort order or page, and scroll to the top. The page defaults to the first. */
  #updateQuery(changes) {
    this.#updateState({ page: 0, ...changes });
    this.#updateTable();
    this.#scrollContainer.scrollTop = 0;
  }

  #selectProperties(propertyNames) {
    this.#updateState({ properties: propertyNames });
    this.#updateTable();
    this.#onSelectionChange();
  }

  #setRowSelected(resultId, isSelected) {
    if (isSelected) this.#selectedResultIds.add(resultId);
    else this.#selectedResultIds.delete(resultId);
    this.#updateState({ ticks: [...this.#selectedResultIds] });
    this.#onSelectionChange();
  }

  #toggleSort(sortKey) {
    const direction = this.#state.sort === sortKey ? -this.#state.direction : 1;
    this.#updateQuery({ sort: sortKey, direction });
    // The update replaced the button that had the focus.
    this.#headerRow.querySelector("[aria-sort] button").focus();
  }

  #renderHeaderCell(sortKey, label, details) {
    const sortOrder = this.#state.direction > 0 ? "ascending" : "descending";
    const button = h(
      "button",
      { class: "sort-button", onclick: () => this.#toggleSort(sortKey) },
      h("b", null, label),
      details,
    );
    const attributes = {
      scope: "col",
      class: details && "numeric",
      "aria-sort": this.#state.sort === sortKey && sortOrder,
    };
    return h("th", attributes, button);
  }

  #renderPropertyHeaderCell({ name, label, unit, grade, calibrated: isCalibrated }) {
    return this.#renderHeaderCell(PROPERTY_SORT_PREFIX + name, label, [
      h("small", null, formatUnit(unit)),
      h("small", { class: getGradeClass(grade) }, grade),
      isCalibrated && h("small", null, "calibrated"),
    ]);
  }

  #renderRow(result, properties) {
    const isSelected = this.#selectedResultIds.has(result.result_id);
    const checkbox = h("input", { type: "checkbox", checked: isSelected, "aria-label": `Select ${result.id}` });
    const row = h(
      "tr",
      { class: isSelected && "selected" },
      renderSampleCell(result, checkbox),
      renderResultCells(result, properties, this.#hasTextureColumn),
    );
    checkbox.addEventListener("change", () => {
      row.classList.toggle("selected", checkbox.checked);
      this.#setRowSelected(result.result_id, checkbox.checked);
    });
    return row;
  }

  #updateTable() {
    const properties = getVisibleProperties(this.#batch.properties, this.#state.properties);
    const results = filterAndSortResults(this.#batch.results, this.#state);
    const startIndex = this.#state.page * PAGE_SIZE;
    const endIndex = Math.min(startIndex + PAGE_SIZE, results.length);
    setChildren(
      this.#headerRow,
      this.#renderHeaderCell("Sample", "Sample"),
      this.#renderHeaderCell("Status", "Status"),
      properties.map((property) => this.#renderPropertyHeaderCell(property)),
      this.#hasTextureColumn && this.#renderHeaderCell("Texture", "Texture"),
    );
    const rows = results.slice(startIndex, endIndex).map((result) => this.#renderRow(result, properties));
    setChildren(this.#tableBody, rows);

    const rangeText = `${startIndex + 1}–${endIndex} of ${results.length.toLocaleString()}`;
    setChildren(this.#pageStatus, results.length ? rangeText : "No matching samples");
    const isSinglePage = results.length <= PAGE_SIZE;
    this.#previousButton.hidden = isSinglePage;
    this.#nextButton.hidden = isSinglePage;
    this.#previousButton.disabled = startIndex === 0;
    this.#nextButton.disabled = endIndex === results.length;
  }
}
