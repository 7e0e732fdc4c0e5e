export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const greatest = (values) => values.reduce((most, value) => Math.max(most, value), -1);
export const unique = (values) => [...new Set(values)];
export const own = (object, key) => (Object.hasOwn(object, key) ? object[key] : undefined);
export const named = (fields, values) => Object.fromEntries(fields.map((name, at) => [name, values[at]]));

export const getOrAdd = (map, key, make) => map.get(key) ?? map.set(key, make()).get(key);

export function groupBy(values, keyOf) {
  const groups = new Map();
  let [latest, group] = [Symbol(), null]; // neighbours mostly share their key
  for (const value of values) {
    const key = keyOf(value);
    if (key !== latest) [latest, group] = [key, getOrAdd(groups, key, () => [])];
    group.push(value);
  }
  return groups;
}

// Stable, by a number that is worked out once for each value.
export function sortedBy(values, rankOf) {
  const ranked = [...values].map((value) => [rankOf(value), value]);
  return ranked.sort((a, b) => a[0] - b[0]).map(([, value]) => value);
}
