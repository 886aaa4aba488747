// The history view: a searchable list of stored batches.

import * as api from "../api.js";
import {
  createActionHandler,
  createCard,
  createField,
  createHint,
  createLink,
  createRow,
  createTable,
  h,
  setChildren,
} from "../dom.js";
import { formatDateTime } from "../formatting.js";
import { formatCalibrationLabel } from "../labels.js";
import { loadBatchState, loadViewState } from "../view_state.js";

const MS_PER_DAY = 86_400_000;

/** Return local midnight of a `YYYY-MM-DD` date, plus `offsetDays`, as an ISO timestamp. An empty date gives "". */
function formatMidnight(date, offsetDays = 0) {
  if (!date) return "";
  const midnightMs = new Date(`${date}T00:00`).getTime();
  return new Date(midnightMs + offsetDays * MS_PER_DAY).toISOString();
}

/** If the search matched a sample ID rather than the batch's name, filter the batch's results table by it. */
function applySearchToBatch(batch, searchText) {
  if (batch.source.toLowerCase().includes(searchText.trim().toLowerCase())) return;
  loadBatchState(batch.batch_id).updateState({ search: searchText, page: 0 });
}

function renderBatchTable(batches, calibrationLabels, onOpenBatch) {
  const rows = batches.map((batch) => {
    const { counts, calibration: calibrationId } = batch;
    const calibrationLabel = calibrationLabels.get(calibrationId) ?? calibrationId;
    return [
      [
        h("a", { href: `#/batch/${batch.batch_id}`, onclick: () => onOpenBatch(batch) }, batch.source),
        batch.failed_checks.length > 0 && h("small", { class: "status rejected" }, "instrument check failed"),
      ],
      formatDateTime(batch.created_at),
      counts.ok,
      counts.unfamiliar,
      counts.rejected,
      batch.model.name,
      calibrationId ? createLink(["calibration", calibrationId], calibrationLabel) : "none",
    ];
  });
  return createTable(["Batch", "Predicted", "OK", "Unfamiliar", "Rejected", "Model", "Calibration"], rows);
}

function renderEmptyMessage(query) {
  if (Object.values(query).some(Boolean)) return createHint("No matching batches.");
  return createHint("No batches yet. ", createLink([], "Upload scans."));
}

/** Render `#/history`. */
export async function renderHistoryView() {
  const { state, updateState } = loadViewState("history", { search: "", since: "", until: "" });
  const searchInput = h("input", { type: "search", value: state.search });
  const sinceInput = h("input", { type: "date", value: state.since });
  const untilInput = h("input", { type: "date", value: state.until });
  const listContainer = h("div");
  const output = h("div");
  const calibrations = await api.fetchCalibrations();
  const calibrationLabels = new Map(
    calibrations.map((calibration) => [calibration.id, formatCalibrationLabel(calibration)]),
  );
  const handleOpenBatch = (batch) => applySearchToBatch(batch, state.search);

  /** Fetch the page at `cursor`, by default the first, and show it after `previousBatches`. */
  async function loadPage(previousBatches = [], cursor = null) {
    updateState({ search: searchInput.value, since: sinceInput.value, until: untilInput.value });
    // The end date is inclusive, so the range ends at the following midnight.
    const query = {
      search: state.search.trim(),
      since: formatMidnight(state.since),
      until: formatMidnight(state.until, 1),
    };
    const page = await api.getJson("batches", { ...query, before: cursor });
    const batches = [...previousBatches, ...page.batches];
    const handleShowOlder = createActionHandler(output, () => loadPage(batches, page.next));
    setChildren(
      listContainer,
      batches.length ? renderBatchTable(batches, calibrationLabels, handleOpenBatch) : renderEmptyMessage(query),
      page.next && createRow(h("button", { onclick: handleShowOlder }, "Show older")),
    );
  }

  await loadPage();
  const searchForm = h(
    "form",
    { class: "row", onsubmit: createActionHandler(output, () => loadPage()) },
    createField("Batch name or sample ID", searchInput),
    createField("From", sinceInput),
    createField("To", untilInput),
    h("button", null, "Search"),
  );
  return [h("h1", null, "History"), searchForm, output, createCard(null, listContainer)];
}
