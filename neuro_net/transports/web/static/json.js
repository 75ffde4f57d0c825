// JSON with long integers kept exact, so that editing an approval cannot change an id in it.

export function parse(text) {
  if (!/\d{16}/.test(text) || !JSON.rawJSON) return JSON.parse(text);
  const isLong = (value, source) => typeof value === "number" && /^-?\d{16,}$/.test(source);
  return JSON.parse(text, (_, value, { source }) => (isLong(value, source) ? JSON.rawJSON(source) : value));
}

export const pretty = (value) => JSON.stringify(value, null, 2);

/** Read a field that holds JSON. If it is wrong, the field becomes invalid and says why. */
export function readJson(field, { mustBeObject }) {
  try {
    const value = parse(field.value);
    if (mustBeObject && !field.value.trim().startsWith("{")) throw new Error("it must be an object");
    return value;
  } catch (error) {
    field.setCustomValidity(`This JSON cannot be used: ${error.message}`);
    field.addEventListener("input", () => field.setCustomValidity(""), { once: true });
  }
}
