// HTTP client for the service's /v1 API. Prompts for the API key when a response has status 401.

import { saveBlob } from "./dom.js";
import { formatMessage } from "./labels.js";

const API_KEY_STORAGE_KEY = "key";

/** The request got no HTTP response. */
export class NetworkError extends Error {}

// Concurrent requests share one dialog.
let pendingKeyPrompt = null;

function promptForApiKey() {
  pendingKeyPrompt ??= new Promise((resolve, reject) => {
    const dialog = document.querySelector("#api-key-dialog");
    const input = dialog.querySelector("input");
    dialog.returnValue = "";
    dialog.onclose = () => {
      pendingKeyPrompt = null;
      if (!dialog.returnValue) {
        reject(new Error("The service requires an API key. Reload the page to enter it."));
        return;
      }
      sessionStorage.setItem(API_KEY_STORAGE_KEY, input.value.trim());
      resolve();
    };
    input.value = "";
    if (sessionStorage.getItem(API_KEY_STORAGE_KEY)) dialog.querySelector("h2").textContent = "Incorrect API key";
    dialog.showModal();
  });
  return pendingKeyPrompt;
}

// Uses XMLHttpRequest because fetch does not report upload progress.
function sendXhr(method, path, body, { onProgress, idempotencyKey } = {}) {
  return new Promise((resolve, reject) => {
    const xhr = new XMLHttpRequest();
    const apiKey = sessionStorage.getItem(API_KEY_STORAGE_KEY);
    const isJson = body && !(body instanceof FormData);
    xhr.open(method, `v1/${path}`);
    xhr.responseType = "blob";
    if (apiKey) xhr.setRequestHeader("Authorization", `Bearer ${apiKey}`);
    if (idempotencyKey) xhr.setRequestHeader("Idempotency-Key", idempotencyKey);
    if (isJson) xhr.setRequestHeader("Content-Type", "application/json");
    if (onProgress) xhr.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    xhr.onload = () => resolve(xhr);
    xhr.onerror = () => {
      const message = "The service is unreachable, or a file changed after it was selected. Check both and try again.";
      reject(new NetworkError(message));
    };
    xhr.send(isJson ? JSON.stringify(body) : body);
  });
}

async function parseJsonResponse(xhr) {
  return JSON.parse(await xhr.response.text());
}

async function readErrorMessage(xhr) {
  if (!xhr.response.type.includes("json")) return `The request failed with HTTP status ${xhr.status}.`;
  const { detail } = await parseJsonResponse(xhr);
  if (!Array.isArray(detail)) return detail;
  return detail.map((fieldError) => `${fieldError.loc.at(-1)}: ${fieldError.msg}`).join(" ");
}

/** Send a request, and retry it with a new API key after each 401. Throws the service's message on other errors. */
async function sendRequest(method, path, body, options) {
  let xhr = await sendXhr(method, path, body, options);
  while (xhr.status === 401) {
    await promptForApiKey();
    xhr = await sendXhr(method, path, body, options);
  }
  if (xhr.status < 300) return xhr;
  throw new Error(formatMessage(await readErrorMessage(xhr)));
}

function getNonEmptyEntries(fields) {
  return Object.entries(fields).filter(([, value]) => value != null && value !== "");
}

/** GET `path`, relative to /v1/, and parse the response. Null and empty `query` values are omitted. */
export async function getJson(path, query = {}) {
  const queryString = new URLSearchParams(getNonEmptyEntries(query));
  return parseJsonResponse(await sendRequest("GET", `${path}?${queryString}`));
}

/**
 * POST `body` to `path`, and parse the response.
 * @param {string} path
 * @param {object | FormData} [body] A plain object is sent as JSON.
 * @param {{onProgress?: (fraction: number) => void, idempotencyKey?: string}} [options]
 */
export async function postJson(path, body, options) {
  return parseJsonResponse(await sendRequest("POST", path, body, options));
}

/** PATCH `path` with a JSON `body`, and parse the response. */
export async function patchJson(path, body) {
  return parseJsonResponse(await sendRequest("PATCH", path, body));
}

/** DELETE the resource at `path`. */
export async function deleteResource(path) {
  await sendRequest("DELETE", path);
}

/** Return the response as a Blob. The method is POST if there is a `body`, and GET otherwise. */
export async function fetchBlob(path, body) {
  const xhr = await sendRequest(body ? "POST" : "GET", path, body);
  return xhr.response;
}

/** Save the response as a file, named by its Content-Disposition header or else by the last segment of `path`. */
export async function downloadFile(path) {
  const xhr = await sendRequest("GET", path);
  const fileName = xhr.getResponseHeader("Content-Disposition")?.match(/"(.+)"/)[1] ?? path.split("/").pop();
  saveBlob(xhr.response, fileName);
}

/** Build a multipart body. An array becomes a repeated field, and null and empty values are omitted. */
export function buildFormData(fields) {
  const formData = new FormData();
  for (const [name, values] of getNonEmptyEntries(fields)) {
    for (const value of [values].flat()) formData.append(name, value);
  }
  return formData;
}

/** Fetch up to 1,000 calibrations, including retired ones. */
export async function fetchCalibrations() {
  const { calibrations } = await getJson("calibrations", { limit: 1000 });
  return calibrations;
}
