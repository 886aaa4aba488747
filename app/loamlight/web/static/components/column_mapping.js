// The editable table that maps each column of a lab sheet to a role, a property, a unit and a lab method.

import { createAlert, createCheckboxField, createHint, createNotice, createSelect, createTable, h } from "../dom.js";
import { formatCount, formatNumber } from "../formatting.js";
import { formatMessage } from "../labels.js";
import { renderExcludedSamples } from "./excluded_samples.js";

// Labels for the values of a column's `use`, except "result", which is selected by choosing a property.
const ROLE_LABELS = {
  ignore: "Ignore",
  id: "Sample ID",
  group: "Core or other group",
  detail: "Depth or location",
  qualifier: "Qualifier, such as <",
};
const CUSTOM_PROPERTY_VALUE = "custom property";
const PLACEHOLDER_OPTION = ["", "Select…"];
const LAB_METHOD_LIST_ID = "lab-methods";
const MAX_EXAMPLE_CELLS = 3;
const MAX_EXCLUDED_ROWS = 200;

// The service's questions can end with the answer syntax and name a parameter. Both are only for API clients.
const ANSWER_SYNTAX_PATTERN = / (If it is, answer|Answer '|For example).*/;
const PARAMETER_NAME_PATTERN = / \(`\w+`\)/;

function formatQuestion(question) {
  const text = formatMessage(question.replace(ANSWER_SYNTAX_PATTERN, "").replace(PARAMETER_NAME_PATTERN, ""));
  return text.charAt(0).toUpperCase() + text.slice(1);
}

function renderConversionExample(example, storedUnit) {
  const valueText = example.value === null ? "no value" : `${formatNumber(example.value)} ${storedUnit}`;
  return h(
    "div",
    null,
    `${example.sample_id}: ${example.cell} → `,
    h("b", null, valueText),
    example.expected !== null && h("span", { class: "hint" }, ` (predicted: ${formatNumber(example.expected)})`),
  );
}

/** One row of the mapping table: the controls for one column of the lab sheet. */
class ColumnEditor {
  #column;
  #preview;
  #onChange;
  // Null if the column is not mapped to a built-in property.
  #builtInProperty;

  constructor(column, preview, onChange) {
    this.#column = column;
    this.#preview = preview;
    this.#onChange = onChange;
    this.#builtInProperty = Object.hasOwn(preview.properties, column.property)
      ? preview.properties[column.property]
      : null;
  }

  renderCells() {
    const { heading, use, property, method } = this.#column;
    const isResult = use === "result";
    const isCustomProperty = isResult && property && !this.#builtInProperty;
    return [
      h("b", null, heading),
      [
        this.#renderRoleSelect(),
        isCustomProperty && this.#bindField(h("input", { value: property }), "property", "property name"),
      ],
      this.#renderRoleSetting(),
      isResult &&
        this.#bindField(h("input", { value: method, list: LAB_METHOD_LIST_ID, size: 16 }), "method", "lab method"),
      this.#renderValues(),
    ];
  }

  /** Set a control's accessible name. It is unique in the table, so it also serves to restore the focus. */
  #labelControl(control, label) {
    control.setAttribute("aria-label", `${this.#column.heading}: ${label}`);
  }

  /** Make `control` edit one field of the column's mapping, and return it. `extraChanges` accompany each edit. */
  #bindField(control, fieldName, label, extraChanges = {}) {
    const { heading, use, property, unit, method, confirmed, only, of } = this.#column;
    const mapping = use === "result" ? { use, property, unit, method, confirmed } : { use, only, of };
    this.#labelControl(control, label);
    control.addEventListener("change", () => {
      const value = control.type === "checkbox" ? control.checked : control.value || null;
      this.#onChange(heading, { ...mapping, ...extraChanges, [fieldName]: value });
    });
    return control;
  }

  #renderFieldSelect(options, fieldName, label, extraChanges) {
    const select = createSelect(options);
    select.value = this.#column[fieldName] ?? "";
    return this.#bindField(select, fieldName, label, extraChanges);
  }

  #getRoleSelectValue() {
    const { question, use, property } = this.#column;
    // With an ambiguous ID column, nothing is preselected, so that selecting "Sample ID" fires a change event.
    if (question?.includes("sample id")) return "";
    if (use !== "result") return use;
    if (this.#builtInProperty) return property;
    return property ? CUSTOM_PROPERTY_VALUE : "";
  }

  /** Return the mapping for a value of the role dropdown: a role, a property name or `CUSTOM_PROPERTY_VALUE`. */
  #buildMapping(selectedValue) {
    if (Object.hasOwn(ROLE_LABELS, selectedValue)) return { use: selectedValue };
    const { heading, property, unit, method } = this.#column;
    const customName = this.#builtInProperty ? `${property}_other` : heading;
    return {
      use: "result",
      property: selectedValue === CUSTOM_PROPERTY_VALUE ? customName : selectedValue,
      unit: unit === "pH" ? null : unit,
      method,
    };
  }

  #renderRoleSelect() {
    const propertyOptions = Object.entries(this.#preview.properties).map(([name, { label }]) => [name, label]);
    const select = createSelect([
      PLACEHOLDER_OPTION,
      ...Object.entries(ROLE_LABELS),
      ...propertyOptions,
      [CUSTOM_PROPERTY_VALUE, "Custom property"],
    ]);
    select.value = this.#getRoleSelectValue();
    this.#labelControl(select, "import as");
    select.addEventListener("change", () => {
      if (select.value) this.#onChange(this.#column.heading, this.#buildMapping(select.value));
    });
    return select;
  }

  #renderUnitControl() {
    const { property, unit } = this.#column;
    if (!this.#builtInProperty)
      return property && this.#bindField(h("input", { value: unit, size: 8 }), "unit", "unit");
    const units = new Set([unit, ...this.#builtInProperty.units].filter(Boolean));
    const options = [PLACEHOLDER_OPTION, ...[...units].map((unitName) => [unitName, unitName])];
    // Values that were confirmed in one unit must be checked again in another.
    return this.#renderFieldSelect(options, "unit", "unit", { confirmed: false });
  }

  /** Render the role's setting: a result's unit, a detail's row filter, or the column that a qualifier applies to. */
  #renderRoleSetting() {
    switch (this.#column.use) {
      case "result":
        return this.#renderUnitControl();
      case "detail": {
        const options = this.#column.cells.map((cell) => [cell, `Only ${cell}`]);
        return this.#renderFieldSelect([["", "All rows"], ...options], "only", "row filter");
      }
      case "qualifier": {
        const resultColumns = this.#preview.columns.filter((column) => column.use === "result");
        const options = resultColumns.map(({ heading }) => [heading, heading]);
        return this.#renderFieldSelect([PLACEHOLDER_OPTION, ...options], "of", "applies to");
      }
      default:
        return null;
    }
  }

  #renderValues() {
    const { use, question, examples, cells, notes, confirmed: isConfirmed, stored_unit: storedUnit } = this.#column;
    const hasExamples = examples.length > 0;
    const canConfirm = isConfirmed || (question && hasExamples);
    const confirmCheckbox = this.#bindField(
      h("input", { type: "checkbox", checked: isConfirmed }),
      "confirmed",
      "confirmed",
    );
    return [
      question && h("p", { class: "notice", role: "alert" }, formatQuestion(question)),
      hasExamples
        ? examples.map((example) => renderConversionExample(example, storedUnit))
        : h("div", { class: "hint" }, cells.slice(0, MAX_EXAMPLE_CELLS).join(", ")),
      canConfirm && createCheckboxField("These values are correct", confirmCheckbox),
      use !== "ignore" && !question && notes.map((note) => h("small", null, formatMessage(note))),
    ];
  }
}

/** Return whether a lab sheet preview has no problems and no unanswered questions. */
export function isMappingResolved(preview) {
  return !preview.problems.length && !preview.columns.some((column) => column.question);
}

/**
 * Render the mapping table.
 * @param {object} preview The response of `POST /v1/calibrations/sheet/preview`.
 * @param {(header: string, mapping: object) => void} onChange Called with the edited column's complete new mapping.
 */
export function renderColumnMapping(preview, onChange) {
  const rows = preview.columns
    .filter((column) => column.cells.length)
    .map((column) => new ColumnEditor(column, preview, onChange).renderCells());
  const matchSummary = `${preview.matched} of ${formatCount(preview.rows, "row")} match a scan`;
  const labMethodOptions = preview.methods.map((value) => h("option", { value }));
  const exclusions = preview.left_out;
  return h(
    "div",
    { class: "column-mapping" },
    h("p", null, h("b", null, matchSummary), `, giving ${formatCount(preview.samples, "sample")}.`),
    preview.problems.map((problem) => createAlert(formatMessage(problem))),
    preview.hints.map((hint) => createNotice(formatMessage(hint))),
    createTable(["Column", "Import as", "Unit", "Lab method", "Values"], rows),
    h("datalist", { id: LAB_METHOD_LIST_ID }, labMethodOptions),
    exclusions.length > 0 &&
      h(
        "details",
        null,
        h("summary", null, `${exclusions.length} excluded`),
        renderExcludedSamples(exclusions.slice(0, MAX_EXCLUDED_ROWS)),
      ),
    createHint("This column mapping is saved for the next sheet from this laboratory."),
  );
}
