// Operations on arrays.

/** Return a Map from each distinct item to its number of occurrences, in order of first occurrence. */
export function countOccurrences(items) {
  const counts = new Map();
  for (const item of items) counts.set(item, (counts.get(item) ?? 0) + 1);
  return counts;
}

/** Return `[min, max]` of a non-empty array. Unlike `Math.min(...values)`, it has no limit on the array's length. */
export function getMinMax(values) {
  return [values.reduce((min, value) => Math.min(min, value)), values.reduce((max, value) => Math.max(max, value))];
}
