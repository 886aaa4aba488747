// DOM construction. Strings are inserted as text, never as HTML, so a sample ID such as "<b>" is shown literally.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const OBJECT_URL_LIFETIME_MS = 60_000;

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice("on".length), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  setChildren(element, children);
  return element;
}

/** Replace the element's children. Nested arrays are flattened; null, undefined, false and "" are skipped. */
export function setChildren(element, ...children) {
  element.replaceChildren(
    ...children.flat(Infinity).filter((child) => child != null && child !== false && child !== ""),
  );
}

/**
 * Create an HTML element, in hyperscript style.
 * @param {string} tagName
 * @param {?object} [attributes] An `on<event>` key adds a listener. False, null and undefined values are omitted.
 * @param {...*} children See {@link setChildren}.
 */
export function h(tagName, attributes, ...children) {
  return populateElement(document.createElement(tagName), attributes, children);
}

/** Create an SVG element. The parameters are those of {@link h}. */
export function createSvgElement(tagName, attributes, ...children) {
  return populateElement(document.createElementNS(SVG_NAMESPACE, tagName), attributes, children);
}

/** Create a bordered section. A null `title` omits the heading. */
export function createCard(title, ...children) {
  return h("section", { class: "card" }, title && h("h2", null, title), children);
}

/** Create a paragraph of secondary text. */
export function createHint(...children) {
  return h("p", { class: "hint" }, children);
}

/** Create a highlighted paragraph for a warning. */
export function createNotice(...children) {
  return h("p", { class: "notice" }, children);
}

/** Create a horizontal container that wraps on narrow screens. */
export function createRow(...children) {
  return h("div", { class: "row" }, children);
}

/** Wrap a form control in a label that is shown above it. */
export function createField(label, control) {
  return h("label", null, label, control);
}

/** Wrap a checkbox in a label that is shown beside it. */
export function createCheckboxField(label, checkbox) {
  return h("label", { class: "inline" }, checkbox, label);
}

/** Create a link to a view. `routeSegments`, such as `["batch", batchId]`, are URL-encoded here. */
export function createLink(routeSegments, ...children) {
  return h("a", { href: `#/${routeSegments.map(encodeURIComponent).join("/")}` }, children);
}

/** Create a link that is styled as a button. */
export function createButtonLink(href, label, { isPrimary = true } = {}) {
  return h("a", { class: isPrimary ? "button primary" : "button", href }, label);
}

/** Create `<option>` elements from `[value, label]` pairs. */
export function createOptions(options) {
  return options.map(([value, label]) => h("option", { value }, label));
}

/** Create a `<select>` from `[value, label]` pairs. */
export function createSelect(options, attributes) {
  return h("select", attributes, createOptions(options));
}

/** Create a scrollable table. Each of `rows` is an array of cell contents. */
export function createTable(headers, rows) {
  const headerCells = headers.map((header) => h("th", { scope: "col" }, header));
  const bodyRows = rows.map((row) => {
    const cells = row.map((content) => h("td", null, content));
    return h("tr", null, cells);
  });
  const table = h("table", null, h("thead", null, h("tr", null, headerCells)), h("tbody", null, bodyRows));
  return h("div", { class: "table-container", tabindex: 0 }, table);
}

/** Create a description list from `[term, description]` pairs. */
export function createDefinitionList(entries) {
  const items = entries.map(([term, description]) => [h("dt", null, term), h("dd", null, description)]);
  return h("dl", { class: "definition-list" }, items);
}

/** Create an error paragraph that screen readers announce. */
export function createAlert(...children) {
  return h("p", { class: "error", role: "alert" }, children);
}

/** Render an Error's message as an alert. */
export function renderError(error) {
  return createAlert(error.message);
}

/**
 * Wrap an async action as an event handler that ignores events while the action is running.
 * @param {Element} output Shows a progress bar, then the action's return value or its error.
 * @param {(event: Event) => Promise<*>} action
 */
export function createActionHandler(output, action) {
  let isRunning = false;
  return async (event) => {
    event?.preventDefault();
    if (isRunning) return;
    isRunning = true;
    setChildren(output, h("progress", { "aria-label": "Loading" }));
    try {
      setChildren(output, await action(event));
    } catch (error) {
      setChildren(output, renderError(error));
    } finally {
      isRunning = false;
    }
  };
}

/** Start a browser download of `blob`. */
export function saveBlob(blob, fileName) {
  const url = URL.createObjectURL(blob);
  h("a", { href: url, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(url), OBJECT_URL_LIFETIME_MS);
}

/** Fetch and render the current view again. */
export function reloadView() {
  dispatchEvent(new HashChangeEvent("hashchange"));
}
