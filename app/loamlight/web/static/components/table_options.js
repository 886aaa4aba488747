// The preview of how uploaded tables of spectra are parsed, and the options that override the detected format.

import {
  createCard,
  createField,
  createHint,
  createOptions,
  createSelect,
  createTable,
  h,
  setChildren,
} from "../dom.js";
import { renderSpectraChart } from "./charts.js";

/** The dropdown option that lets the service detect a setting. */
export const AUTO_DETECT_OPTION = ["", "Auto-detect"];

const LAYOUT_LABELS = {
  "row-a-sample": "One row per sample",
  "column-a-sample": "One column per sample",
  "row-a-value": "One row per value",
};
const AXIS_LABELS = { nm: "nm", um: "µm", "cm-1": "cm⁻¹" };
const ENCODING_LABELS = {
  "utf-8": "UTF-8",
  cp1252: "Western European",
  cp1250: "Central European",
  cp1251: "Cyrillic",
  cp1253: "Greek",
  cp1254: "Turkish",
  gb18030: "Chinese",
  cp932: "Japanese",
  cp949: "Korean",
};
const MAX_PREVIEW_TABLES = 20;

function renderTableRow(table) {
  const encoding = table.encoding?.replace("_", "-");
  const idSource = table.id === null ? "from the file name" : `from “${table.id}”`;
  return [
    [table.file, encoding && h("small", null, ENCODING_LABELS[encoding] ?? encoding)],
    LAYOUT_LABELS[table.layout] ?? table.layout,
    AXIS_LABELS[table.axis] ?? table.axis,
    table.quantity ?? "not detected",
    [table.ids.join(", "), table.spectra > table.ids.length && ", …", h("small", null, idSource)],
    table.passed_over.join(", "),
  ];
}

/** Render the detected table formats and the first spectra from `POST /v1/batches/preview`, or null if it has none. */
export function renderImportPreview({ tables, spectra }) {
  if (!tables.length && !spectra.length) return null;
  const headers = ["File", "Layout", "Band unit", "Value type", "Sample IDs", "Ignored"];
  return createCard(
    "Import preview",
    tables.length > 0 && createTable(headers, tables.slice(0, MAX_PREVIEW_TABLES).map(renderTableRow)),
    tables.length > MAX_PREVIEW_TABLES &&
      createHint(`Showing the first ${MAX_PREVIEW_TABLES} of ${tables.length} tables.`),
    spectra.length > 0 && renderSpectraChart(spectra),
  );
}

/** Create the fields that set `layout`, `axis`, `id_heading` and `encoding`, hidden until a preview needs them. */
export function createTableOptions(onChange) {
  const createOverrideSelect = (labels) =>
    createSelect([AUTO_DETECT_OPTION, ...Object.entries(labels)], { onchange: onChange });
  const layoutSelect = createOverrideSelect(LAYOUT_LABELS);
  const axisSelect = createOverrideSelect(AXIS_LABELS);
  const idColumnSelect = createOverrideSelect({});
  const encodingSelect = createOverrideSelect(ENCODING_LABELS);
  const element = h(
    "div",
    { class: "row", hidden: true },
    createField("Table layout", layoutSelect),
    createField("Band unit", axisSelect),
    createField("Sample ID column", idColumnSelect),
    createField("Text encoding", encodingSelect),
  );

  function getValues() {
    return {
      layout: layoutSelect.value,
      axis: axisSelect.value,
      id_heading: idColumnSelect.value,
      encoding: encodingSelect.value,
    };
  }

  function resetValues() {
    for (const select of [layoutSelect, axisSelect, idColumnSelect, encodingSelect]) select.value = "";
  }

  /** Offer the preview's candidate ID columns, and show the fields if it has a table or an unreadable file. */
  function applyPreview({ tables, groups }) {
    const selectedHeader = idColumnSelect.value;
    const headers = new Set([selectedHeader, ...tables.flatMap((table) => table.id_choices)].filter(Boolean));
    setChildren(idColumnSelect, createOptions([AUTO_DETECT_OPTION, ...[...headers].map((header) => [header, header])]));
    idColumnSelect.value = selectedHeader;
    element.hidden = !tables.length && !groups.some((group) => group.rejected?.code === "unreadable");
  }

  return { element, getValues, resetValues, applyPreview };
}
