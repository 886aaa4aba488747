// View state in sessionStorage: the Back button and a reload restore it, and closing the tab clears it.

const DEFAULT_BATCH_STATE = {
  search: "",
  status: "",
  // "Sample", "Status", "Texture", or a property name prefixed with ".".
  sort: null,
  // 1 is ascending and -1 descending.
  direction: 1,
  page: 0,
  // The results table's scrollTop, in pixels.
  scroll: 0,
  // The result IDs of the selected rows.
  ticks: [],
  // The names of the visible properties, or null for the default selection.
  properties: null,
};

/**
 * Load the state stored under `viewName`.
 * @returns {{state: object, updateState: (changes: object) => void}} `updateState` mutates `state` and stores it.
 */
export function loadViewState(viewName, defaults) {
  const storageKey = `view ${viewName}`;
  const state = { ...defaults, ...JSON.parse(sessionStorage.getItem(storageKey)) };
  function updateState(changes) {
    Object.assign(state, changes);
    sessionStorage.setItem(storageKey, JSON.stringify(state));
  }
  return { state, updateState };
}

/** Load the state that a batch's results table, plots and report share. See {@link loadViewState}. */
export function loadBatchState(batchId) {
  return loadViewState(`batch ${batchId}`, DEFAULT_BATCH_STATE);
}
