// JSON with long integers kept exact, so that editing an approval cannot change an id in it.

export function parse(text) {
  if (!/\d{16}/.test(text) || !JSON.rawJSON) return JSON.parse(text);
  const isLong = (value, source) => typeof value === "number" && /^-?\d{16,}$/.test(source);
  return JSON.parse(text, (_, value, { source }) => (isLong(value, source) ? JSON.rawJSON(source) : value));
}

/** Marks that reorder text are escaped, so that a person sees what they approve. */
export const pretty = (value) =>
  JSON.stringify(value, null, 2)?.replace(/[\u202a-\u202e\u2066-\u2069]/g, (mark) => `\\u${mark.charCodeAt(0).toString(16)}`);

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
