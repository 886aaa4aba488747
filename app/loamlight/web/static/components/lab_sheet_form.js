// The form that uploads a lab sheet, for a calibration or a validation.

import * as api from "../api.js";
import {
  createActionHandler,
  createCard,
  createCheckboxField,
  createField,
  createHint,
  createRow,
  h,
  renderError,
  setChildren,
} from "../dom.js";
import { formatCount } from "../formatting.js";
import { formatBatchLabel } from "../labels.js";
import { isMappingResolved, renderColumnMapping } from "./column_mapping.js";

const LABORATORY_STORAGE_KEY = "laboratory";

/** A lab sheet upload with a live preview of its column mapping. It can be submitted once the mapping is resolved. */
export class LabSheetForm {
  #options;
  #file = null;
  // The user's edits, from column header to mapping.
  #columnOverrides = new Map();
  // The batches that contain the sheet's samples, and the IDs of those that the user has deselected.
  #matchedBatches = [];
  #excludedBatchIds = new Set();
  #latestPreviewId = 0;

  #output = h("div");
  #batchListContainer = h("div");
  #mappingContainer = h("div");
  #fileInput = h("input", { type: "file", onchange: () => this.#setFile(this.#fileInput.files[0]) });
  #laboratoryInput = h("input", {
    maxlength: 200,
    value: localStorage.getItem(LABORATORY_STORAGE_KEY),
    onchange: () => this.#updatePreview(),
  });
  #allBatchesCheckbox = h("input", { type: "checkbox", onchange: () => this.#resetBatchSelection() });
  #nameInput = h("input", { maxlength: 200, size: 30 });
  #buttons;

  /**
   * @param {object} options
   * @param {?object} options.batch The batch that has the sheet's scans. If null, all batches are searched.
   * @param {HTMLSelectElement} options.calibrationSelect A change of its value refreshes the preview.
   * @param {() => {model?: string, extends?: string}} options.getModelFields Returns the request fields for that value.
   * @param {string} options.nameLabel
   * @param {string} options.submitLabel
   * @param {boolean} [options.hasExampleButton] Whether to offer the synthetic lab sheet.
   * @param {(formData: FormData) => Promise<void>} options.onSubmit
   */
  constructor(options) {
    this.#options = options;
    this.#allBatchesCheckbox.checked = !options.batch;
    const handleSave = createActionHandler(this.#output, () => this.#saveLabResults());
    this.#buttons = [
      h("button", { class: "primary", disabled: true }, options.submitLabel),
      h("button", { type: "button", disabled: true, onclick: handleSave }, "Save lab results only"),
    ];
    options.calibrationSelect.addEventListener("change", () => this.#updatePreview());
  }

  /** Return the form as a card. */
  render() {
    const { batch, nameLabel, hasExampleButton } = this.#options;
    const handleExample = createActionHandler(this.#output, () => this.#loadExampleSheet());
    const exampleButton = h(
      "button",
      { type: "button", class: "align-right", onclick: handleExample },
      "Use the synthetic lab sheet",
    );
    const form = h(
      "form",
      { onsubmit: createActionHandler(this.#output, () => this.#submitSheet()) },
      createRow(
        createField("Lab sheet", this.#fileInput),
        createField("Laboratory", this.#laboratoryInput),
        hasExampleButton && exampleButton,
      ),
      batch && createCheckboxField("Match samples in all batches", this.#allBatchesCheckbox),
      this.#batchListContainer,
      this.#mappingContainer,
      createRow(createField(nameLabel, this.#nameInput), this.#buttons),
    );
    // With a batch, sample selection is step 1.
    return createCard(
      batch ? "2. Upload the lab results" : "Upload the lab results",
      createHint(
        "A CSV or Excel file, as the lab sent it. You can check the column mapping before anything is stored.",
      ),
      form,
      this.#output,
    );
  }

  /** Return the `batch` field. An empty list makes the service search all batches. */
  #getBatchIds() {
    if (!this.#allBatchesCheckbox.checked) return [this.#options.batch.batch_id];
    if (!this.#excludedBatchIds.size) return [];
    return this.#matchedBatches.map((batch) => batch.batch_id).filter((id) => !this.#excludedBatchIds.has(id));
  }

  #buildFormData() {
    const modelFields = this.#options.getModelFields();
    // An extension inherits its parent's name. Otherwise the default is the file name without its suffix.
    const defaultName = modelFields.extends ? null : this.#file.name.replace(/\.\w+$/, "");
    return api.buildFormData({
      sheet: this.#file,
      ...modelFields,
      name: this.#nameInput.value || defaultName,
      laboratory: this.#laboratoryInput.value,
      batch: this.#getBatchIds(),
      columns: JSON.stringify(Object.fromEntries(this.#columnOverrides)),
    });
  }

  async #setFile(file) {
    this.#file = file;
    this.#columnOverrides.clear();
    await this.#resetBatchSelection();
  }

  async #loadExampleSheet() {
    const blob = await api.fetchBlob("examples/synthetic-lab.csv");
    await this.#setFile(new File([blob], "Synthetic example.csv"));
  }

  async #resetBatchSelection() {
    this.#matchedBatches = [];
    this.#excludedBatchIds.clear();
    await this.#updatePreview();
  }

  #overrideColumn(header, mapping) {
    // A new sample ID column replaces the one that the user selected before.
    if (mapping.use === "id") {
      for (const [otherHeader, otherMapping] of this.#columnOverrides) {
        if (otherMapping.use === "id") this.#columnOverrides.delete(otherHeader);
      }
    }
    this.#columnOverrides.set(header, mapping);
    this.#updatePreview();
  }

  #toggleBatch(batchId) {
    if (this.#excludedBatchIds.has(batchId)) this.#excludedBatchIds.delete(batchId);
    else this.#excludedBatchIds.add(batchId);
    this.#updatePreview();
  }

  #renderBatchCheckbox(batch) {
    const isIncluded = !this.#excludedBatchIds.has(batch.batch_id);
    const isOnlyIncluded = isIncluded && this.#excludedBatchIds.size === this.#matchedBatches.length - 1;
    const checkbox = h("input", {
      type: "checkbox",
      checked: isIncluded,
      disabled: isOnlyIncluded,
      onchange: () => this.#toggleBatch(batch.batch_id),
    });
    return createCheckboxField(`${formatBatchLabel(batch)}: ${formatCount(batch.samples, "sample")}`, checkbox);
  }

  #setButtonsEnabled(isEnabled) {
    for (const button of this.#buttons) button.disabled = !isEnabled;
  }

  async #updatePreview() {
    const previewId = ++this.#latestPreviewId;
    this.#setButtonsEnabled(false);
    let preview = null;
    let errorAlert = null;
    try {
      if (this.#file) preview = await api.postJson("calibrations/sheet/preview", this.#buildFormData());
    } catch (error) {
      errorAlert = renderError(error);
    }
    if (previewId !== this.#latestPreviewId) return;

    setChildren(this.#output);
    if (preview) {
      this.#showPreview(preview);
    } else {
      setChildren(this.#batchListContainer);
      setChildren(this.#mappingContainer, errorAlert);
    }
  }

  #showPreview(preview) {
    const focusedLabel = document.activeElement.getAttribute("aria-label");
    // Once a batch is excluded, responses no longer list it, so the list from before the exclusion stays.
    if (!this.#excludedBatchIds.size) this.#matchedBatches = preview.batches;
    const batchCheckboxes = this.#matchedBatches.map((batch) => this.#renderBatchCheckbox(batch));
    setChildren(this.#batchListContainer, this.#allBatchesCheckbox.checked && batchCheckboxes);
    setChildren(
      this.#mappingContainer,
      renderColumnMapping(preview, (header, mapping) => this.#overrideColumn(header, mapping)),
    );
    const controls = [...this.#mappingContainer.querySelectorAll("[aria-label]")];
    controls.find((control) => control.getAttribute("aria-label") === focusedLabel)?.focus();
    this.#setButtonsEnabled(isMappingResolved(preview));
  }

  async #saveLabResults() {
    localStorage.setItem(LABORATORY_STORAGE_KEY, this.#laboratoryInput.value);
    const { values: resultCount, samples: sampleCount } = await api.postJson("lab-results", this.#buildFormData());
    return h(
      "p",
      { role: "status" },
      `Saved ${formatCount(resultCount, "lab result")} for ${formatCount(sampleCount, "sample")}.`,
    );
  }

  async #submitSheet() {
    localStorage.setItem(LABORATORY_STORAGE_KEY, this.#laboratoryInput.value);
    await this.#options.onSubmit(this.#buildFormData());
  }
}
