// The upload view: select scan files, preview them, and predict.

import * as api from "../api.js";
import { createDropZone } from "../components/drop_zone.js";
import { renderGroupPreview, renderRejectedScans } from "../components/group_preview.js";
import { createModelOptions, createReplicateOptions } from "../components/prediction_options.js";
import { AUTO_DETECT_OPTION, createTableOptions, renderImportPreview } from "../components/table_options.js";
import { renderWorkflowSteps } from "../components/workflow.js";
import {
  createActionHandler,
  createAlert,
  createField,
  createHint,
  createRow,
  createSelect,
  h,
  renderError,
  setChildren,
} from "../dom.js";
import { formatCount } from "../formatting.js";
import { generateIdempotencyKey, isUploadActive, UPLOAD_STATE_EVENT, uploadBatch } from "../upload_state.js";

// Without replicate grouping, the first files are enough for a preview. Large ones are skipped, to upload them once.
const MAX_PREVIEW_FILES = 20;
const MAX_PREVIEW_FILE_BYTES = 50e6;
// For the progress bar, a larger ungrouped upload is assumed to have one sample per file.
const MAX_FILES_WITHOUT_ESTIMATE = 20;
const EXAMPLE_FILE_NAME = "synthetic-scans.zip";

const QUANTITY_OPTIONS = [
  AUTO_DETECT_OPTION,
  ["reflectance", "Reflectance"],
  ["percent", "Percent"],
  ["absorbance", "Absorbance"],
  ["per-10000", "Reflectance × 10,000"],
  ["kubelka-munk", "Kubelka-Munk"],
];

// Module state, so that the selection persists while other views are open.
let selectedFiles = [];
// Reused until the files or options change, so that a retry cannot create a duplicate batch.
let idempotencyKey = null;
// Aborted to remove the previous form's window listener.
let listenerController = null;

function formatFileSummary(files) {
  return files[0].name + (files.length > 1 ? ` and ${formatCount(files.length - 1, "more file")}` : "");
}

function getPreviewFiles(isGrouped) {
  if (isGrouped) return selectedFiles;
  return selectedFiles.filter((file) => file.size < MAX_PREVIEW_FILE_BYTES).slice(0, MAX_PREVIEW_FILES);
}

function resetIdempotencyKey() {
  idempotencyKey = null;
}

async function uploadExampleScans() {
  const file = new File([await api.fetchBlob(`examples/${EXAMPLE_FILE_NAME}`)], EXAMPLE_FILE_NAME);
  // Not awaited: the upload banner shows the progress and any error.
  uploadBatch({ name: file.name, key: generateIdempotencyKey() }, { group_by: "name", files: file });
}

/** The drop zone, the prediction options and a live preview of the selected files. */
class UploadForm {
  #modelOptions;
  #replicateOptions = createReplicateOptions({
    emptyLabel: "None (one scan per sample)",
    hasListOption: true,
    onChange: () => this.#updatePreview(),
  });
  #tableOptions = createTableOptions(() => this.#updatePreview());
  #quantitySelect = createSelect(QUANTITY_OPTIONS, { onchange: () => this.#updatePreview() });
  #fileSummary = h("p", { role: "status" });
  #output = h("div");
  #previewContainer = h("div");
  #submitButton = h("button", { class: "primary" }, "Predict");
  #exampleButton = h(
    "button",
    { type: "button", class: "align-right", onclick: createActionHandler(this.#output, uploadExampleScans) },
    "Try synthetic example data",
  );
  #busyHint = createHint("An upload is in progress. You can start another when it is complete.");
  #latestPreviewId = 0;

  constructor(modelOptions) {
    this.#modelOptions = modelOptions;
  }

  render() {
    listenerController?.abort();
    listenerController = new AbortController();
    addEventListener(UPLOAD_STATE_EVENT, () => this.#updateButtons(), { signal: listenerController.signal });
    this.#setFiles(selectedFiles);
    return h(
      "form",
      { class: "narrow", onsubmit: (event) => this.#submitFiles(event), onchange: resetIdempotencyKey },
      h("h1", null, "Soil properties from Vis-NIR scans"),
      createDropZone({ onFiles: (files) => this.#addFiles(files), summary: this.#fileSummary, output: this.#output }),
      createRow(
        this.#replicateOptions.fields,
        this.#modelOptions.fields,
        createField("Value type in tables", this.#quantitySelect),
      ),
      createRow(this.#submitButton, this.#exampleButton),
      this.#busyHint,
      this.#output,
      this.#tableOptions.element,
      this.#previewContainer,
    );
  }

  #getFormFields(files) {
    return {
      ...this.#modelOptions.getValues(),
      ...this.#replicateOptions.getValues(),
      ...this.#tableOptions.getValues(),
      quantity: this.#quantitySelect.value,
      files,
    };
  }

  #updateButtons() {
    this.#submitButton.disabled = !selectedFiles.length || isUploadActive();
    this.#exampleButton.disabled = isUploadActive();
    this.#busyHint.hidden = !isUploadActive();
  }

  async #updatePreview() {
    const previewId = ++this.#latestPreviewId;
    const isGrouped = Boolean(this.#replicateOptions.getValues().group_by);
    const files = getPreviewFiles(isGrouped);
    if (!files.length || !this.#replicateOptions.isValid()) {
      setChildren(this.#previewContainer);
      return;
    }
    setChildren(this.#previewContainer, h("progress", { "aria-label": "Loading the preview" }));
    try {
      const preview = await api.postJson("batches/preview", api.buildFormData(this.#getFormFields(files)));
      if (previewId !== this.#latestPreviewId) return;
      this.#tableOptions.applyPreview(preview);
      const groupsCard = isGrouped ? renderGroupPreview(preview.groups) : renderRejectedScans(preview.groups);
      setChildren(this.#previewContainer, renderImportPreview(preview), groupsCard);
    } catch (error) {
      if (previewId === this.#latestPreviewId) setChildren(this.#previewContainer, renderError(error));
    }
  }

  #setFiles(files) {
    selectedFiles = files.toSorted((first, second) => first.name.localeCompare(second.name, "en", { numeric: true }));
    resetIdempotencyKey();
    const clearButton = h("button", { type: "button", onclick: () => this.#clearFiles() }, "Clear");
    setChildren(
      this.#fileSummary,
      selectedFiles.length > 0 && [
        h("b", null, formatFileSummary(selectedFiles)),
        ". Drop more files to add them. ",
        clearButton,
      ],
    );
    this.#updateButtons();
    this.#updatePreview();
  }

  #clearFiles() {
    this.#tableOptions.resetValues();
    this.#setFiles([]);
  }

  #addFiles(newFiles) {
    setChildren(this.#output, !newFiles.length && createAlert("The selection contains no files."));
    // A file with the same name replaces the selected one, since it may have been corrected.
    const newNames = new Set(newFiles.map((file) => file.name));
    this.#setFiles([...selectedFiles.filter((file) => !newNames.has(file.name)), ...newFiles]);
  }

  async #submitFiles(event) {
    event.preventDefault();
    const files = selectedFiles;
    const formFields = this.#getFormFields(files);
    const hasOneSamplePerFile = !formFields.group_by && files.length > MAX_FILES_WITHOUT_ESTIMATE;
    idempotencyKey ??= generateIdempotencyKey();
    const upload = {
      name: formatFileSummary(files),
      key: idempotencyKey,
      samples: hasOneSamplePerFile && files.length,
    };
    if (await uploadBatch(upload, formFields)) {
      // Files that were added during the upload stay selected.
      selectedFiles = selectedFiles.filter((file) => !files.includes(file));
      resetIdempotencyKey();
    }
  }
}

/** Render `#/`. */
export async function renderUploadView() {
  const form = new UploadForm(await createModelOptions());
  return [renderWorkflowSteps("scan"), form.render()];
}
