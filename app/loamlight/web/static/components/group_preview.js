// Previews of how scans will be grouped into samples, and of which scans will be rejected.

import { countOccurrences } from "../collections.js";
import { createCard, createHint, createTable } from "../dom.js";
import { formatCount } from "../formatting.js";
import { formatMessage } from "../labels.js";

const MAX_PREVIEW_ROWS = 200;

/** Render the replicate groups of a preview response, with a summary of their sizes. */
export function renderGroupPreview(groups) {
  const groupCountBySize = countOccurrences(groups.map((group) => group.scans.length));
  const sizeSummary = [...groupCountBySize]
    .sort(([, firstCount], [, secondCount]) => secondCount - firstCount)
    .map(([scanCount, groupCount]) => `${groupCount} with ${formatCount(scanCount, "scan")}`)
    .join(", ");

  // The groups that the user should check sort first: those with an error, then those of an uncommon size.
  const getSortRank = (group) =>
    group.rejected || group.left_out.length ? 0 : groupCountBySize.get(group.scans.length);
  const rows = groups
    .toSorted((first, second) => getSortRank(first) - getSortRank(second))
    .slice(0, MAX_PREVIEW_ROWS)
    .map((group) => [
      group.sample_id,
      group.scans.join(", "),
      group.rejected ? formatMessage(group.rejected.text) : group.left_out.join(", "),
    ]);
  return createCard(
    formatCount(groups.length, "group"),
    createHint(`${sizeSummary}. White references are not grouped.`),
    createTable(["Sample", "Scans", "Rejected or excluded"], rows),
    groups.length > MAX_PREVIEW_ROWS &&
      createHint(`Showing the first ${MAX_PREVIEW_ROWS} of ${groups.length.toLocaleString()} groups.`),
  );
}

/** Render the rejected scans of an ungrouped preview (one scan per group), or null if there are none. */
export function renderRejectedScans(groups) {
  const rejectedGroups = groups.filter((group) => group.rejected);
  if (!rejectedGroups.length) return null;
  const rows = rejectedGroups
    .slice(0, MAX_PREVIEW_ROWS)
    .map((group) => [group.scans[0], formatMessage(group.rejected.text)]);
  const title = `${rejectedGroups.length} of the first ${formatCount(groups.length, "scan")} will be rejected`;
  return createCard(title, createTable(["Scan", "Reason"], rows));
}
