// Entry point: routes the URL hash, `#/route/argument/...`, to a view.

import * as api from "./api.js";
import { renderError, setChildren } from "./dom.js";
import { isVocabularyLoaded, setVocabulary } from "./labels.js";
import { resumeUpload } from "./upload_state.js";
import { renderBatchView } from "./views/batch.js";
import { renderCalibrateView, renderValidateView } from "./views/calibrate.js";
import { renderCalibrationView } from "./views/calibration_details.js";
import { renderCalibrationListView } from "./views/calibration_list.js";
import { renderHistoryView } from "./views/history.js";
import { renderModelListView, renderModelView } from "./views/models.js";
import { renderQualityControlView } from "./views/quality_control.js";
import { renderReportView } from "./views/report.js";
import { renderSampleView } from "./views/sample.js";
import { renderUploadView } from "./views/upload.js";
import { renderValidationView } from "./views/validation.js";

// `menuHash` is the link in the main menu that is highlighted for the route.
const ROUTES = new Map([
  ["", { renderView: renderUploadView, menuHash: "#/" }],
  ["history", { renderView: renderHistoryView, menuHash: "#/history" }],
  ["batch", { renderView: renderBatchView, menuHash: "#/history" }],
  ["report", { renderView: renderReportView, menuHash: "#/history" }],
  ["sample", { renderView: renderSampleView, menuHash: "#/history" }],
  ["calibrations", { renderView: renderCalibrationListView, menuHash: "#/calibrations" }],
  ["calibration", { renderView: renderCalibrationView, menuHash: "#/calibrations" }],
  ["calibrate", { renderView: renderCalibrateView, menuHash: "#/calibrations" }],
  ["validate", { renderView: renderValidateView, menuHash: "#/calibrations" }],
  ["validation", { renderView: renderValidationView, menuHash: "#/calibrations" }],
  ["checks", { renderView: renderQualityControlView, menuHash: "#/checks" }],
  ["models", { renderView: renderModelListView, menuHash: "#/models" }],
  ["model", { renderView: renderModelView, menuHash: "#/models" }],
]);

async function renderRoute(route, encodedArguments) {
  try {
    if (!isVocabularyLoaded()) setVocabulary(await api.getJson("vocabulary"));
    return await route.renderView(...encodedArguments.map(decodeURIComponent));
  } catch (error) {
    return renderError(error);
  }
}

/** Show the view for `location.hash`. `hashChangeEvent` is undefined on the first page load. */
async function showCurrentView(hashChangeEvent) {
  const requestedHash = location.hash;
  const [routeName, ...encodedArguments] = requestedHash.slice("#/".length).split("/");
  const route = ROUTES.get(routeName) ?? ROUTES.get("");
  const main = document.querySelector("main");
  main.ariaBusy = "true";
  const content = await renderRoute(route, encodedArguments);
  // Discard the view if the user navigated elsewhere while it was loading.
  if (requestedHash !== location.hash) return;

  main.ariaBusy = null;
  setChildren(main, content);
  for (const menuLink of document.querySelectorAll("header nav a")) {
    menuLink.ariaCurrent = menuLink.hash === route.menuHash ? "page" : null;
  }
  document.title = [main.querySelector("h1")?.textContent, "Loamlight"].filter(Boolean).join(" · ");
  if (hashChangeEvent) main.focus({ preventScroll: true });
  scrollTo(0, history.state?.scroll ?? 0);
}

/** By default, the browser navigates to a file that is dropped outside a file input. */
function preventFileNavigation(event) {
  if (event.target.type !== "file") event.preventDefault();
}

/** Store the scroll position before a link is followed, so that the Back button can restore it. */
function saveScrollPosition(event) {
  if (event.target.closest("a")) history.replaceState({ scroll: scrollY }, "");
}

history.scrollRestoration = "manual";
addEventListener("hashchange", showCurrentView);
addEventListener("dragover", preventFileNavigation);
addEventListener("drop", preventFileNavigation);
addEventListener("click", saveScrollPosition, { capture: true });
showCurrentView().then(resumeUpload);
