// The report view: the options of a batch's report, and a print preview.

import * as api from "../api.js";
import { getVisibleProperties, renderPropertyCheckboxes } from "../components/property_selector.js";
import { renderWorkflowSteps } from "../components/workflow.js";
import {
  createAlert,
  createCard,
  createCheckboxField,
  createField,
  createHint,
  createLink,
  createRow,
  h,
  renderError,
  saveBlob,
  setChildren,
} from "../dom.js";
import { formatCount } from "../formatting.js";
import { formatBatchLabel } from "../labels.js";
import { loadBatchState } from "../view_state.js";
import { fetchBatchView } from "./batch.js";

const LABORATORY_STORAGE_KEY = "report laboratory";
const DEBOUNCE_DELAY_MS = 300;

/** The report options and a live preview. Printing and downloading are disabled until the preview matches them. */
class ReportEditor {
  #batch;
  #state;
  #updateState;
  #selectedResultIds;
  #reportBlob = null;
  // The timer ID of the latest scheduled update, which also identifies its response. Null when the preview is current.
  #pendingUpdateId = null;

  #titleInput = this.#createTextInput();
  #laboratoryInput = this.#createTextInput();
  #clientInput = this.#createTextInput();
  #perSampleCheckbox = h("input", { type: "checkbox", onchange: () => this.#scheduleUpdate() });
  #selectedOnlyCheckbox = h("input", { type: "checkbox", onchange: () => this.#scheduleUpdate() });
  #output = h("div");
  #previewFrame = h("iframe", {
    title: "Report preview",
    class: "report-preview",
    onload: () => this.#handlePreviewLoad(),
  });
  #buttons = [
    h("button", { class: "primary", onclick: () => this.#previewFrame.contentWindow.print() }, "Print or save as PDF"),
    h("button", { onclick: () => this.#downloadReport() }, "Download HTML"),
  ];

  constructor(batch, { state, updateState }) {
    this.#batch = batch;
    this.#state = state;
    this.#updateState = updateState;
    const selectedRowIds = new Set(state.ticks);
    this.#selectedResultIds = batch.results
      .filter((result) => selectedRowIds.has(result.result_id) && result.status !== "white reference")
      .map((result) => result.result_id);
    this.#titleInput.value = state.title ?? "Soil report";
    this.#laboratoryInput.value = localStorage.getItem(LABORATORY_STORAGE_KEY) ?? "";
    this.#clientInput.value = state.client ?? "";
  }

  render() {
    const selectedCount = this.#selectedResultIds.length;
    const optionsCard = createCard(
      null,
      createRow(
        createField("Title", this.#titleInput),
        createField("Laboratory", this.#laboratoryInput),
        createField("Client", this.#clientInput),
      ),
      renderPropertyCheckboxes(this.#batch.properties, this.#state.properties, (names) =>
        this.#selectProperties(names),
      ),
      createRow(
        createCheckboxField("One page per sample", this.#perSampleCheckbox),
        selectedCount > 0 &&
          createCheckboxField(`Only the ${formatCount(selectedCount, "selected sample")}`, this.#selectedOnlyCheckbox),
      ),
      createRow(this.#buttons),
    );
    this.#scheduleUpdate();
    return [optionsCard, this.#output];
  }

  #createTextInput() {
    return h("input", { maxlength: 500, size: 28, oninput: () => this.#scheduleUpdate() });
  }

  #selectProperties(propertyNames) {
    this.#updateState({ properties: propertyNames });
    this.#scheduleUpdate();
  }

  #setButtonsEnabled(isEnabled) {
    for (const button of this.#buttons) button.disabled = !isEnabled;
  }

  #handlePreviewLoad() {
    if (this.#pendingUpdateId === null) this.#setButtonsEnabled(Boolean(this.#reportBlob));
  }

  #downloadReport() {
    const date = this.#batch.created_at.slice(0, "YYYY-MM-DD".length);
    saveBlob(this.#reportBlob, `loamlight-report-${date}.html`);
  }

  #scheduleUpdate() {
    this.#setButtonsEnabled(false);
    clearTimeout(this.#pendingUpdateId);
    const delayMs = this.#reportBlob ? DEBOUNCE_DELAY_MS : 0;
    this.#pendingUpdateId = setTimeout(() => this.#updatePreview(), delayMs);
  }

  #getRequestBody() {
    return {
      title: this.#titleInput.value,
      laboratory: this.#laboratoryInput.value,
      client: this.#clientInput.value,
      properties: getVisibleProperties(this.#batch.properties, this.#state.properties).map(({ name }) => name),
      per_sample: this.#perSampleCheckbox.checked,
      samples: this.#selectedOnlyCheckbox.checked ? this.#selectedResultIds : [],
    };
  }

  async #updatePreview() {
    const updateId = this.#pendingUpdateId;
    const body = this.#getRequestBody();
    this.#updateState({ title: body.title, client: body.client });
    localStorage.setItem(LABORATORY_STORAGE_KEY, body.laboratory);
    if (!body.properties.length && this.#batch.properties.length) {
      setChildren(this.#output, createAlert("Select at least one property."));
      return;
    }
    try {
      const blob = await api.fetchBlob(`batches/${encodeURIComponent(this.#batch.batch_id)}/report`, body);
      const html = await blob.text();
      if (updateId === this.#pendingUpdateId) this.#showReport(blob, html);
    } catch (error) {
      if (updateId === this.#pendingUpdateId) setChildren(this.#output, renderError(error));
    }
  }

  #showReport(blob, html) {
    this.#reportBlob = blob;
    this.#pendingUpdateId = null;
    setChildren(this.#output);
    // Setting `srcdoc` on an attached iframe would add an entry to the browser history.
    this.#previewFrame.remove();
    this.#previewFrame.srcdoc = html;
    this.#output.after(this.#previewFrame);
  }
}

/** Render `#/report/{batchId}`. */
export async function renderReportView(batchId) {
  const batch = await fetchBatchView(batchId);
  return [
    renderWorkflowSteps("report", batchId),
    h("h1", null, "Report"),
    createHint(
      "Batch: ",
      createLink(["batch", batchId], formatBatchLabel(batch)),
      ". The report fits A4 and Letter paper.",
    ),
    new ReportEditor(batch, loadBatchState(batchId)).render(),
  ];
}
