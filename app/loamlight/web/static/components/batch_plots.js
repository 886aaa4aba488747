// A batch's spectra, map and texture triangle.

import * as api from "../api.js";
import { createCard, createField, createHint, createRow, h, setChildren } from "../dom.js";
import { MAX_PLOTTED_SPECTRA, renderSpectraChart } from "./charts.js";
import { hasPredictions } from "./prediction_cell.js";
import { createPropertySelect, getVisibleProperties } from "./property_selector.js";
import { renderSampleMap } from "./sample_map.js";
import { renderTextureTriangle } from "./texture_triangle.js";

function renderMapCard(results, properties, selectedResultIds) {
  const locatedResults = results.filter((result) => result.point);
  if (!locatedResults.length) return null;
  const mapContainer = h("div");
  const propertySelect = createPropertySelect(properties, updateMap);
  function updateMap() {
    setChildren(mapContainer, renderSampleMap(locatedResults, propertySelect.value, selectedResultIds));
  }
  updateMap();
  return createCard("Map", properties.length > 0 && createRow(createField("Colour by", propertySelect)), mapContainer);
}

function renderTextureCard(results) {
  const samples = results
    .filter((result) => result.texture)
    .map(({ id, values }) => ({ id, clay: values.clay.value, sand: values.sand.value }));
  if (!samples.length) return null;
  return createCard(
    "USDA texture",
    renderTextureTriangle(samples),
    createHint("Shows only samples whose intervals are narrow enough to assign a texture class."),
  );
}

/** Return the selected results. With no selection, return those with predictions, or all if none has any. */
function getPlottedResults(results, selectedResultIds) {
  if (selectedResultIds.size) return results.filter((result) => selectedResultIds.has(result.result_id));
  const predictedResults = results.filter(hasPredictions);
  return predictedResults.length ? predictedResults : results;
}

/**
 * Create the plots of a batch.
 * @param {object} batch The response of `GET /v1/batches/{id}/view`.
 * @param {?object} model The model's description, or null if it is unavailable.
 * @param {object} state The batch's view state. Call `updatePlots` after its selected rows or properties change.
 */
export function createBatchPlots({ results, properties }, model, state) {
  const element = h("div", { class: "columns" });
  const spectrumPromises = new Map();

  /** Fetch a result's spectrum once. Resolves to null if the request fails. */
  function fetchSpectrum({ result_id: resultId, id }) {
    if (!spectrumPromises.has(resultId)) {
      const promise = api
        .getJson(`results/${resultId}/spectrum`)
        .then((spectrum) => ({ id, ...spectrum }))
        .catch(() => null);
      spectrumPromises.set(resultId, promise);
    }
    return spectrumPromises.get(resultId);
  }

  async function updatePlots() {
    const selectedResultIds = new Set(state.ticks);
    const plottedResults = getPlottedResults(results, selectedResultIds);
    const spectraContainer = h("div");
    setChildren(
      element,
      createCard("Spectra", spectraContainer),
      renderMapCard(results, getVisibleProperties(properties, state.properties), selectedResultIds),
      renderTextureCard(plottedResults),
    );

    const stride = Math.ceil(plottedResults.length / MAX_PLOTTED_SPECTRA);
    const sampledResults = plottedResults.filter((_, index) => index % stride === 0);
    const spectra = (await Promise.all(sampledResults.map(fetchSpectrum))).filter(Boolean);
    setChildren(
      spectraContainer,
      renderSpectraChart(spectra, model),
      createHint(
        `Showing ${spectra.length} of ${results.length}. Select rows in the table to plot them. `,
        model && "The shaded band contains 95% of the model's training spectra.",
      ),
    );
  }

  updatePlots();
  return { element, updatePlots };
}
