// The forms in which an example can be edited. Whatever fits none of them is edited as JSON.

/** @typedef {Record<string, any>} Row */

/** @param {unknown} value */
const isText = (value) => typeof value === "string";
/** @param {unknown} value */
const isTexts = (value) => Array.isArray(value) && value.every(isText);
/** @param {Row} row @param {string[][]} choices */
const textKeys = (row, ...choices) => choices.find((keys) => keys.every((key) => isText(row[key])));
/** @param {Row} message */
export const messageKeys = (message) => (isText(message?.role) ? ["role", "content"] : isText(message?.from) ? ["from", "value"] : null);

/**
 * `keys` gives the columns that the form shows of a row, if it can show that row.
 * @type {Record<Exclude<FormName, "json">, { title: string, blank: Row, keys(row: Row): string[] | false | undefined }>}
 */
export const FORMS = {
  text: { title: "Text", blank: { text: "" }, keys: (row) => !("text_pair" in row) && textKeys(row, ["text"]) },
  prompt: {
    title: "Prompt and answer",
    blank: { prompt: "", completion: "" },
    keys: (row) => textKeys(row, ["prompt", "completion"], ["instruction", "input", "output"], ["instruction", "output"], ["input", "output"]),
  },
  chat: {
    title: "Chat",
    blank: { messages: ["user", "assistant"].map((role) => ({ role, content: "" })) },
    keys: (row) => [["messages"], ["conversations"]].find(([key]) => Array.isArray(row[key]) && row[key].every(messageKeys)),
  },
  preference: {
    title: "Preference pair",
    blank: { prompt: "", chosen: "", rejected: "" },
    keys: (row) => textKeys(row, ["prompt", "chosen", "rejected"]),
  },
  choices: {
    title: "Choices",
    blank: { input: "", output: ["", ""], target: 0 },
    keys: (row) => isText(row.input) && isTexts(row.output) && ["input", "output"],
  },
  pair: { title: "Text pair", blank: { text: "", text_pair: "" }, keys: (row) => textKeys(row, ["text", "text_pair"]) },
  tokens: {
    title: "Token list",
    blank: { tokens: [""] },
    keys: (row) => isTexts(row.tokens) && (isTexts(row.pair) ? ["tokens", "pair"] : ["tokens"]),
  },
};

/**
 * Null unless writing it back gives the same row: JavaScript reorders numeric keys, and would turn 1.0 into 1.
 * @param {string} text @returns {Row | null}
 */
export function parsedRow(text) {
  /** @this {unknown} @param {string} key @param {unknown} value @param {{ source?: string }} [context] */
  function revive(key, value, context) {
    if (!Array.isArray(this) && /^\d+$/.test(key)) throw new RangeError("The key would move.");
    if (typeof value !== "number" || context?.source === String(value)) return value;
    if (!JSON.rawJSON || !context?.source) throw new RangeError("The number would change.");
    return JSON.rawJSON(context.source);
  }
  try {
    const row = JSON.parse(text, revive);
    return row?.constructor === Object ? row : null;
  } catch {
    return null;
  }
}

/** @param {Row} row */
export const written = (row) => JSON.stringify(row, null, 2);

/** @param {string} text @param {FormName} form */
export function fits(text, form) {
  const row = parsedRow(text);
  return form === "json" || Boolean(row && FORMS[form].keys(row));
}

/** @param {string} text */
export const holdsIds = (text) => /input_ids|^[\w\s([]*-?\d+[\s,]+-?\d/.test(text.slice(0, 2000));

/** The form that shows all of the row. @param {string} text @returns {FormName} */
export function formOf(text) {
  const row = parsedRow(text) ?? {};
  /** @param {string[] | false | undefined} keys */
  const areAll = (keys) => keys && Object.keys(row).every((key) => [...keys, "tools", "target"].includes(key));
  return /** @type {FormName} */ (Object.entries(FORMS).find(([, { keys }]) => areAll(keys(row)))?.[0] ?? "json");
}
