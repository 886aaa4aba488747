// Controls for selecting the soil properties to show.

import { createSelect, h } from "../dom.js";
import { formatPropertyWithUnit } from "../labels.js";

/** Return the properties in `selectedNames`. If that is null, return the defaults, which the API marks as `leading`. */
export function getVisibleProperties(properties, selectedNames) {
  return properties.filter((property) => (selectedNames ? selectedNames.includes(property.name) : property.leading));
}

/** Create a dropdown for selecting one property. Its value is the property's name. */
export function createPropertySelect(properties, onChange) {
  const options = properties.map(({ name, unit }) => [name, formatPropertyWithUnit(name, unit)]);
  return createSelect(options, { onchange: onChange });
}

/**
 * Render a checkbox for each property, with the screening-only ones in a collapsible section.
 * @param {object[]} properties
 * @param {?string[]} initialNames See {@link getVisibleProperties}.
 * @param {(selectedNames: string[]) => void} onChange
 */
export function renderPropertyCheckboxes(properties, initialNames, onChange) {
  const selectedNames = new Set(getVisibleProperties(properties, initialNames).map((property) => property.name));

  function renderCheckbox({ name, label }) {
    function toggleProperty(event) {
      if (event.target.checked) selectedNames.add(name);
      else selectedNames.delete(name);
      onChange([...selectedNames]);
    }
    const checkbox = h("input", { type: "checkbox", checked: selectedNames.has(name), onchange: toggleProperty });
    return h("label", { class: "chip" }, checkbox, label);
  }

  const defaultProperties = properties.filter((property) => property.leading);
  const screeningProperties = properties.filter((property) => !property.leading);
  const screeningSection = h(
    "details",
    { open: screeningProperties.some(({ name }) => selectedNames.has(name)) },
    h("summary", null, `${screeningProperties.length} more, screening only`),
    h("div", { class: "chip-list" }, screeningProperties.map(renderCheckbox)),
  );
  return h(
    "div",
    { class: "chip-list", role: "group", "aria-label": "Properties" },
    defaultProperties.map(renderCheckbox),
    screeningProperties.length > 0 && screeningSection,
  );
}
