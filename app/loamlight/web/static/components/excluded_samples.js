// The table of samples that a lab sheet, a calibration or a validation excludes.

import { createTable } from "../dom.js";
import { formatMessage } from "../labels.js";

/** Render a table of `{sample_id, reason}` objects. */
export function renderExcludedSamples(exclusions) {
  const rows = exclusions.map((exclusion) => [exclusion.sample_id, formatMessage(exclusion.reason)]);
  return createTable(["Sample", "Reason"], rows);
}
