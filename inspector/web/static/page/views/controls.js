// The controls that every view shares.
import { el, redraw } from "../drawing.js";

/** @param {Child} text @param {() => unknown} onclick @param {Record<string, unknown>} properties */
export const button = (text, onclick, properties = {}) => el("button", { type: "button", onclick: () => onclick(), ...properties }, text);

/** @type {typeof button} */
export const primary = (...given) => ({ ...button(...given), selector: "button.ti-primary" });

/** @type {typeof button} */
export const link = (...given) => ({ ...button(...given), selector: "button.ti-link" });

/** @param {string} label @param {() => unknown} onclick @param {Record<string, unknown>} properties */
export const remover = (label, onclick, properties = {}) => ({ ...button("×", onclick, { "aria-label": label, ...properties }), selector: "button.ti-icon" });

/** @param {Child} text @param {Drawing} control @param {Child} [hint] */
export const labelled = (text, control, hint) =>
  el("div.ti-field", { key: control.properties.key }, el("label", {}, el("span", {}, text), control), hint && el("small", {}, hint));

/** The server quotes as Markdown does. @param {string} message */
export const prose = (message) =>
  message.split(/(?<!`)(`+)(?!`) ?(.+?) ?(?<!`)\1(?!`)/).map((part, at) => [part, null, el("code", {}, part)][at % 3]);

/** @param {string | undefined} text @param {Child[]} more */
export const problem = (text, ...more) => text && el("p.ti-problem", { role: "alert" }, prose(text), " ", more);

/** @param {string} title @param {Record<string, unknown>} properties @param {Child} control @param {Child[]} content */
export const card = (title, properties, control, ...content) =>
  el("section.ti-card", { key: properties.id ?? title, ...properties }, el("header", {}, el("h2", {}, title), control), content);

/** @param {string} title @param {Child[]} content */
export const fold = (title, ...content) => el("details", { key: title }, el("summary", {}, title), content);

/**
 * A choice is its value, which may be anything, its text, and the title of its group if it has one.
 * @template T
 * @param {[T, string, string?][]} choices @param {T} current @param {(value: T) => unknown} choose @param {Record<string, unknown>} properties
 */
export function select(choices, current, choose, properties = {}) {
  /** @param {string | undefined} group */
  const options = (group) => choices.filter((choice) => choice[2] === group).map(([value, text]) => el("option", { value: typeof value === "string" ? value : text }, text));
  const groups = [...new Set(choices.map((choice) => choice[2]))];
  /** @param {{ target: HTMLSelectElement }} event */
  const onchange = ({ target }) => choose(choices[target.selectedIndex][0]);
  const selectedIndex = choices.findIndex(([value]) => value === current);
  return el("select", { onchange, selectedIndex, ...properties }, groups.map((label) => (label ? el("optgroup", { label }, options(label)) : options(label))));
}

/** @param {(text: string) => unknown} take @returns {(event: { target: HTMLInputElement }) => unknown} */
export const withText = (take) => (event) => take(event.target.value);

/** @param {string} value @param {(text: string) => unknown} take @param {Record<string, unknown>} properties */
export const textarea = (value, take, properties = {}) => el("textarea", { value, spellcheck: "false", dir: "auto", oninput: withText(take), ...properties });

/** It is taken on Enter, or when the focus leaves. @type {typeof textarea} */
export const entry = (value, take, properties = {}) => el("input", { value, spellcheck: "false", autocomplete: "off", onchange: withText(take), ...properties });

/** What is no JSON goes to the server as text, which answers with what it expected.
 * @param {unknown} value @param {(value: unknown) => unknown} take @param {Record<string, unknown>} properties */
export function jsonBox(value, take, properties = {}) {
  /** @param {string} text */
  function parsed(text) {
    try {
      return text.trim() ? JSON.parse(text) : undefined;
    } catch {
      return text;
    }
  }
  const oninput = withText((text) => take(parsed(text)));
  return el("input", { value: value === undefined ? "" : JSON.stringify(value), spellcheck: "false", oninput, ...properties });
}

/** @param {Child} text @param {boolean} checked @param {(checked: boolean) => unknown} take */
export const checkbox = (text, checked, take) =>
  el("label.ti-check", {}, el("input", { type: "checkbox", checked, onchange: () => take(!checked) }), text);

/** The picker belongs to no view, so it outlasts whatever is drawn while the user chooses. @param {(files: File[]) => unknown} take @param {{ multiple?: boolean }} options */
export function chooseFiles(take, { multiple = true } = {}) {
  const picker = Object.assign(document.createElement("input"), { type: "file", multiple });
  picker.onchange = () => picker.files?.length && take([...picker.files]);
  picker.click();
}

/** A button that opens a list, and closes it on Escape or when the focus goes elsewhere. @param {string} title @param {Child[]} content */
export function menu(title, ...content) {
  /** @param {KeyboardEvent & { currentTarget: HTMLDetailsElement }} event */
  function onkeydown({ key, currentTarget }) {
    if (key !== "Escape") return;
    currentTarget.open = false;
    currentTarget.querySelector("summary")?.focus();
  }
  return el("details.ti-menu", { key: title, onkeydown }, el("summary", {}, title), el("div", {}, content));
}

/** @param {Event} event */
function closeMenus({ type, target }) {
  const isChoice = type === "click" && target instanceof Element && target.closest("button");
  for (const open of document.querySelectorAll(".ti-menu[open]")) {
    if (isChoice || !(target instanceof Node && open.contains(target))) open.removeAttribute("open");
  }
}
for (const type of ["click", "focusin"]) document.addEventListener(type, closeMenus);

/** Of work on the server, which hears of `isCancelled` when it is next asked. @param {{ answer: Answer, isCancelled: boolean }} work */
export function progress(work) {
  const { error, progress: text = "Reading…", done } = work.answer;
  function cancel() {
    work.isCancelled = true;
    redraw();
  }
  return el(
    "div.ti-card.ti-progress",
    {},
    el("progress", { key: Boolean(done), "aria-label": "Progress", value: done || undefined }),
    el("span", {}, error ?? (work.isCancelled ? "Stopping…" : text)),
    button("Cancel", cancel, { disabled: work.isCancelled }),
  );
}
