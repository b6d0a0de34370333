// The card in which the example is typed.
import { escaped, unescaped } from "../../escapes.js";
import { el, focusSoon } from "../drawing.js";
import { act } from "../server/calls.js";
import { fits, FORMS, messageKeys, parsedRow, written } from "../state/forms.js";
import { complain } from "../state/notice.js";
import { newExample, subjectOf, withOwn, withSubject } from "../state/state.js";
import { amend, change, state } from "../state/store.js";
import { button, card, checkbox, fold, labelled, remover, select, textarea } from "./controls.js";
import { decisions } from "./lanes.js";

export const PASTE_BOX = "example";
const ROLES = { role: ["system", "user", "assistant", "tool"], from: ["system", "human", "gpt", "function_call", "observation"] };
const PRINTING = "batch = next(iter(trainer.get_train_dataloader()))\nprint({name: values.tolist() for name, values in batch.items()})";
/** @type {Record<string, string>} */
const LABELS = { text: "Text", text_pair: "Second text", prompt: "Prompt", instruction: "Instruction", input: "Prompt", completion: "Answer", output: "Answer", chosen: "Chosen", rejected: "Rejected", tokens: "Token", pair: "Second list, token" };
/** @type {Record<string, string>} */
const READ_AS = { text: "text", prompt: "a prompt and its answer", chat: "a chat", preference: "a preference pair", choices: "choices", tokens: "a token list", ids: "token ids" };
/** @type {Record<string, string>} */
const EDGES = { " ": "a space", "\n": "a newline", "\t": "a tab", "\r": "a carriage return" };

/** @typedef {import("../state/forms.js").Row} Row */

let lostReturnsIn = "";
let lastInput = { isPaste: false, replacesAll: false };

const example = () => subjectOf(state, "inspect");
// A text box cannot hold a carriage return.
const usesEscapes = () => Boolean(example().escapes) || /(?<!\\)(\\\\)*\\r/.test(example().text);

/** @param {InputEvent & { target: HTMLTextAreaElement }} event */
function onbeforeinput({ inputType, target }) {
  const replacesAll = !inputType.startsWith("history") && target.selectionStart === 0 && target.selectionEnd === target.value.length;
  lastInput = { isPaste: inputType.startsWith("insertFrom"), replacesAll };
}

/**
 * A sample may be tried out key by key. Text that is pasted into it, or put in place of its own, is the user's, and so
 * is a whole new row in place of a dataset's. Neither is judged by what was there for the other.
 * @param {string} text @param {string} [field]
 */
function save(text, field) {
  const [{ form }, kind] = [example(), state.visits.inspect?.kind];
  const { isPaste, replacesAll } = lastInput;
  lastInput = { isPaste: false, replacesAll: false };
  const isNew = kind === "sample" ? isPaste || replacesAll : kind !== "case" && form === "json" && replacesAll;
  const escapes = example().escapes === true || (!replacesAll && usesEscapes() ? "needed" : undefined);
  const next = isNew ? withOwn(state, "inspect", newExample(text, { form, escapes: example().escapes === true })) : withSubject(state, "inspect", { text, escapes, before: undefined });
  change("Edited the example", next, { field, isApart: isPaste || replacesAll });
}

/** @param {(row: Row) => unknown} edit @param {string} [field] */
function editRow(edit, field) {
  const row = parsedRow(example().text) ?? {};
  edit(row);
  save(written(row), field);
}

/** The user's texts go into the other form. No demo ever takes their place. @param {FormName} form */
async function changeForm(form) {
  const now = example();
  /** @param {string} text @param {Example["before"]} before */
  const show = (text, before) => change("Changed the example's shape", withSubject(state, "inspect", { text, form, before }));
  if (now.before?.form === form) return show(now.before.text, undefined);
  if (form === "json" || fits(now.text, form)) return show(now.text, now.before);
  const answer = now.text.trim() ? await act("reshape", { example: now.text, form }) : {};
  if (example() !== now) return;
  const text = answer.same ? [answer.same, answer.reshaped].find((each) => fits(each, form)) : written(FORMS[form].blank);
  if (answer.lost || !text) return complain(answer.error ?? "That form cannot hold this row without changing it. Edit it as JSON.");
  show(text, now.before ?? { text: now.text, form: now.form });
}

/** Escapes that came on for one text do not hold for the text that takes its place. @param {boolean} replacesAll */
const readsEscapes = (replacesAll) => example().escapes === true || (usesEscapes() && !replacesAll);

/** @param {string} label @param {string} text @param {(row: Row, text: string) => unknown} put @param {number} rows */
function textBox(label, text, put, rows) {
  // A text box turns a pasted CR into LF. On Windows the clipboard adds CR by itself, so it is kept only on request.
  /** @param {ClipboardEvent} event */
  function onpaste(event) {
    const pasted = event.clipboardData?.getData("text/plain") ?? "";
    const replacesAll = event.target instanceof HTMLTextAreaElement && event.target.selectionEnd - event.target.selectionStart === event.target.value.length;
    lostReturnsIn = pasted.includes("\r") && !readsEscapes(replacesAll) ? label : "";
    if (!pasted.includes("\r") || lostReturnsIn) return;
    event.preventDefault();
    document.execCommand("insertText", false, pasted.replaceAll("\r", "\\r"));
  }
  /** @param {string} typed */
  const take = (typed) => editRow((row) => put(row, readsEscapes(lastInput.replacesAll) ? unescaped(typed) : typed), label);
  const [first, last] = [EDGES[text[0]], EDGES[text.at(-1) ?? ""]];
  const remarks = [first && `starts with ${first}`, last && `ends in ${last}`, lostReturnsIn === label && "pasted without its carriage returns; Escapes keeps them"].filter(Boolean);
  return {
    box: textarea(usesEscapes() ? escaped(text) : text, take, { rows, "aria-label": label, onpaste, onbeforeinput }),
    remark: remarks.length > 0 && el("em", {}, ` (${remarks.join(", ")})`),
  };
}

/** @param {Row} row @param {string} key */
function field(row, key) {
  if (typeof row[key] === "string") {
    const label = key === "input" && "instruction" in row ? "Input" : LABELS[key];
    const { box, remark } = textBox(label, row[key], (edited, text) => (edited[key] = text), 3);
    return labelled([label, remark], box);
  }
  const noun = key === "output" ? "Choice" : LABELS[key];
  const items = /** @type {string[]} */ (row[key]).map((item, at) => {
    const label = `${noun} ${at + 1}`;
    const { box, remark } = textBox(label, item, (edited, text) => (edited[key][at] = text), 1);
    return el("div.ti-field", {}, el("span", {}, label, remark, remover(`Remove ${label}`, () => editRow((edited) => edited[key].splice(at, 1)))), box);
  });
  return [items, el("div.ti-row", {}, button(`+ ${noun}`, () => editRow((edited) => edited[key].push(""))))];
}

/** @param {Row} owner @param {string[]} shown */
function others(owner, shown) {
  const more = Object.keys(owner).filter((key) => !shown.includes(key));
  return more.length > 0 && el("small", {}, `Also has ${more.join(", ")}: see the JSON.`);
}

/** With `role` and `content`, or as ShareGPT keeps them. @param {Row} row @param {string} key */
function messages(row, key) {
  const list = /** @type {Row[]} */ (row[key]);
  const items = list.map((message, at) => {
    const [role, content] = /** @type {["role" | "from", string]} */ (messageKeys(message));
    const [label, isText] = [`Message ${at + 1}`, typeof message[content] === "string"];
    const { box, remark } = textBox(label, isText ? message[content] : "", (edited, text) => (edited[key][at][content] = text), 2);
    /** @type {[string, string][]} */
    const roles = [...new Set([...ROLES[role], message[role]])].map((name) => [name, name]);
    const choice = select(roles, message[role], (name) => editRow((edited) => (edited[key][at][role] = name)), { "aria-label": `Role of message ${at + 1}` });
    const title = el("span", {}, { ...choice, selector: "select.ti-bare" }, remark, remover(`Remove ${label}`, () => editRow((edited) => edited[key].splice(at, 1))));
    return el("div.ti-field", {}, title, isText && box, others(message, isText ? [role, content] : [role]));
  });
  function add() {
    const [role, content] = /** @type {["role" | "from", string]} */ (messageKeys(list.at(-1) ?? { role: "" }));
    const [, asker, answerer] = ROLES[role];
    editRow((edited) => edited[key].push({ [role]: list.at(-1)?.[role] === asker ? answerer : asker, [content]: "" }));
    focusSoon("#ti-example textarea");
  }
  return [items, el("div.ti-row", {}, button("+ Message", add), button("Edit as JSON", () => change("Changed the example's shape", withSubject(state, "inspect", { form: "json", before: undefined }))))];
}

/** @param {string | undefined} shape What the server read it as. */
export function exampleCard(shape) {
  const { text, form } = example();
  /** @type {[FormName, string][]} */
  const forms = Object.entries({ ...FORMS, json: { title: "Paste or JSON" } }).map(([name, { title }]) => [/** @type {FormName} */ (name), title]);
  const picker = { ...select(forms, form, changeForm, { "aria-label": "Shape of the example" }), selector: "select.ti-bare" };
  const row = form === "json" ? null : parsedRow(text);
  const keys = form !== "json" && row && FORMS[form].keys(row);
  if (!row || !keys) {
    const box = textarea(text, (typed) => save(typed, PASTE_BOX), { key: "json", rows: 12, dir: "ltr", onbeforeinput });
    const printing = fold("How to print a batch's ids", el("pre", { tabindex: 0 }, PRINTING));
    const reading = shape && READ_AS[shape] && `Read as ${READ_AS[shape]}.`;
    return card("Example", { id: "ti-example" }, picker, labelled("A dataset row, a list of ids, or what your trainer printed", box, reading), decisions("inspect"), printing);
  }
  const escapes = checkbox("Escapes: type \\r, \\t or \\u200b", usesEscapes(), (isOn) => {
    lostReturnsIn = "";
    amend(withSubject(state, "inspect", { escapes: isOn }));
  });
  const body = keys.map((key) => (form === "chat" ? messages(row, key) : field(row, key)));
  return card("Example", { id: "ti-example" }, picker, body, others(row, keys), decisions("inspect"), escapes);
}
