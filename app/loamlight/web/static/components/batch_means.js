// The card that computes a batch's mean of each property, optionally corrected by a validation.

import * as api from "../api.js";
import { createActionHandler, createCard, createField, createHint, createSelect, createTable, h } from "../dom.js";
import { formatDateTime, formatNumber } from "../formatting.js";
import { formatMessage, formatPropertyWithUnit } from "../labels.js";

function renderMeansTable(groups, isGrouped) {
  const allMeans = groups.flatMap((group) =>
    Object.entries(group.properties).map(([propertyName, estimate]) => ({
      groupName: group.name,
      propertyName,
      ...estimate,
    })),
  );
  // If any property has an interval, hide the properties that have none.
  const namesWithInterval = new Set(
    allMeans.filter(({ lower }) => lower !== null).map(({ propertyName }) => propertyName),
  );
  const visibleMeans = allMeans.filter(
    ({ propertyName }) => !namesWithInterval.size || namesWithInterval.has(propertyName),
  );
  const footnotes = [...new Set(visibleMeans.map(({ note }) => note).filter(Boolean))];
  const rows = visibleMeans.map((estimate) => {
    const interval =
      estimate.lower === null ? "none" : `${formatNumber(estimate.lower)}–${formatNumber(estimate.upper)}`;
    return [
      estimate.groupName ?? (isGrouped ? "Not specified" : "All"),
      formatPropertyWithUnit(estimate.propertyName, estimate.unit),
      estimate.samples,
      estimate.validated,
      h("b", null, formatNumber(estimate.mean)),
      [interval, estimate.note && ` (${footnotes.indexOf(estimate.note) + 1})`],
      formatNumber(estimate.predicted),
    ];
  });
  return [
    createTable(
      ["Group", "Property", "Samples", "In validation set", "Mean", "90% interval", "Uncorrected mean"],
      rows,
    ),
    footnotes.map((footnote, index) => createHint(`(${index + 1}) ${formatMessage(footnote)}`)),
  ];
}

/** Render the means form, with the newest validation preselected. */
export function renderMeansCard(batch) {
  const validationOptions = batch.basis.validations
    .toReversed()
    .map((validation) => [validation.id, `${validation.name} (${formatDateTime(validation.created_at)})`]);
  const validationSelect = createSelect([...validationOptions, ["", "None"]]);
  const groupSelect = createSelect([["", "None (whole batch)"], ...batch.metadata_keys.map((key) => [key, key])]);
  const output = h("div");
  const handleSubmit = createActionHandler(output, async () => {
    const body = { validation: validationSelect.value || null, by: groupSelect.value || null };
    const { groups } = await api.postJson(`batches/${batch.batch_id}/means`, body);
    return renderMeansTable(groups, Boolean(groupSelect.value));
  });
  const form = h(
    "form",
    { class: "row", onsubmit: handleSubmit },
    createField("Correct with validation", validationSelect),
    createField("Group by", groupSelect),
    h("button", null, "Calculate means"),
  );
  return createCard("Means", form, output);
}
