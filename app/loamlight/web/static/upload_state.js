// The active upload and its status banner. It continues while other views are open, and is tracked across a reload.

import * as api from "./api.js";
import { createAlert, createLink, h, renderError, setChildren } from "./dom.js";
import { formatCount, formatPercent } from "./formatting.js";

/**
 * @typedef {object} Upload
 * @property {string} name Shown in the banner.
 * @property {string} key The idempotency key, which also identifies the upload in progress requests.
 * @property {number | false} [samples] The expected sample count, if known.
 * @property {boolean} [sent] Whether the whole request body has been sent.
 */

const UPLOAD_STORAGE_KEY = "upload";
const POLL_INTERVAL_MS = 700;
// After a reload, an upload that makes no progress for this long is reported as interrupted.
const STALL_TIMEOUT_MS = 90_000;
// The shorter timeout for an upload whose request body was probably not sent completely.
const UNSENT_TIMEOUT_MS = 3 * POLL_INTERVAL_MS;

/** The window event that is dispatched when {@link isUploadActive} changes. */
export const UPLOAD_STATE_EVENT = "uploadstatechange";

let isActive = false;

/** Return whether an upload is in progress in this tab. */
export function isUploadActive() {
  return isActive;
}

/** Generate a random 128-bit idempotency key. */
export function generateIdempotencyKey() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

function setUploadActive(value) {
  isActive = value;
  dispatchEvent(new Event(UPLOAD_STATE_EVENT));
}

function storeUpload(upload) {
  sessionStorage.setItem(UPLOAD_STORAGE_KEY, JSON.stringify(upload));
}

function waitForNextPoll() {
  return new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
}

/** Fetch the upload's progress, or null if the request fails. */
function fetchProgress(upload) {
  return api.getJson("batches/progress", { key: upload.key }).catch(() => null);
}

/** As a `beforeunload` listener, make the browser ask for confirmation before it leaves the page. */
function confirmUnload(event) {
  event.preventDefault();
}

function setBanner(...children) {
  setChildren(document.querySelector("#upload-status"), children);
}

function clearBanner() {
  setBanner();
}

/** A null `fraction` shows an indeterminate progress bar. */
function showProgress(upload, statusText, fraction) {
  setBanner(
    h("p", null, h("b", null, upload.name), `: ${statusText}`),
    h("progress", { "aria-label": "Progress", value: fraction }),
  );
}

function showPredictionProgress(upload, predictedCount) {
  if (!predictedCount) {
    showProgress(upload, "reading the files", null);
    return;
  }
  const fraction = predictedCount < upload.samples ? predictedCount / upload.samples : null;
  showProgress(upload, `predicting, ${formatCount(predictedCount, "sample")} so far`, fraction);
}

/** Clear the active upload. If there is a `message` element, show it in the banner until it is dismissed. */
function endUpload(message) {
  sessionStorage.removeItem(UPLOAD_STORAGE_KEY);
  setUploadActive(false);
  setBanner(message, message && h("button", { onclick: clearBanner }, "Dismiss"));
}

/** Open the batch if the upload view is showing. Otherwise link to it from the banner. */
function completeUpload(upload, batchId) {
  const isOnUploadView = ["", "#/"].includes(location.hash);
  if (isOnUploadView) {
    endUpload();
    location.hash = `#/batch/${batchId}`;
  } else {
    const resultsLink = createLink(["batch", batchId], "Open the results");
    endUpload(h("p", { onclick: clearBanner }, h("b", null, upload.name), ": complete. ", resultsLink));
  }
}

/** POST the batch. Show the progress of the transfer, then poll for the progress of the predictions. */
async function postBatch(upload, formFields) {
  let isAwaitingResponse = false;

  async function pollProgress() {
    await waitForNextPoll();
    while (isAwaitingResponse) {
      const progress = await fetchProgress(upload);
      if (isAwaitingResponse && progress && !progress.batch_id) showPredictionProgress(upload, progress.answered);
      await waitForNextPoll();
    }
  }

  function handleTransferProgress(fraction) {
    if (fraction < 1) {
      showProgress(upload, `uploading, ${formatPercent(fraction)}`, fraction);
    } else if (!isAwaitingResponse) {
      isAwaitingResponse = true;
      removeEventListener("beforeunload", confirmUnload);
      storeUpload({ ...upload, sent: true });
      showPredictionProgress(upload, 0);
      pollProgress();
    }
  }

  addEventListener("beforeunload", confirmUnload);
  handleTransferProgress(0);
  try {
    const options = { onProgress: handleTransferProgress, idempotencyKey: upload.key };
    return await api.postJson("batches", api.buildFormData(formFields), options);
  } finally {
    isAwaitingResponse = false;
    removeEventListener("beforeunload", confirmUnload);
  }
}

/**
 * Upload files as a new batch, and show the progress or the error in the banner.
 * @param {Upload} upload
 * @param {object} formFields The fields of `POST /v1/batches`.
 * @returns {Promise<boolean>} Whether the batch was created.
 */
export async function uploadBatch(upload, formFields) {
  setUploadActive(true);
  storeUpload(upload);
  try {
    const batch = await postBatch(upload, formFields);
    completeUpload(upload, batch.batch_id);
    return true;
  } catch (error) {
    // A reload also aborts the request. The delay leaves the stored upload in place for the reloaded page.
    if (error instanceof api.NetworkError) await waitForNextPoll();
    endUpload(renderError(error));
    return false;
  }
}

/** If an upload was active before the page was reloaded, poll its progress until it completes or stalls. */
export async function resumeUpload() {
  const upload = JSON.parse(sessionStorage.getItem(UPLOAD_STORAGE_KEY));
  if (!upload) return;
  setUploadActive(true);
  let predictedCount = null;
  let lastProgressTime = Date.now();
  let timeoutMs;
  do {
    const progress = (await fetchProgress(upload)) ?? { answered: predictedCount ?? 0 };
    if (progress.batch_id) {
      completeUpload(upload, progress.batch_id);
      return;
    }
    if (progress.answered !== predictedCount) {
      predictedCount = progress.answered;
      lastProgressTime = Date.now();
    }
    showPredictionProgress(upload, predictedCount);
    await waitForNextPoll();
    timeoutMs = upload.sent || predictedCount > 0 ? STALL_TIMEOUT_MS : UNSENT_TIMEOUT_MS;
  } while (Date.now() - lastProgressTime < timeoutMs);
  endUpload(
    createAlert(`The upload of ${upload.name} was interrupted, and is not in the history. Select the files again.`),
  );
}
