// Holds the state with its history, and keeps it over a reload.
import { redraw } from "../drawing.js";
import { newId } from "./lanes.js";
import { hush, notice, say } from "./notice.js";

// A browser tab's own storage: another tab, or the next visit, finds nothing of what was typed.
const STORED_AS = "tokenization-inspector/1";
const SAVING_PAUSE = 1000;
const TYPING_PAUSE = 2000;
const MOST_STEPS = 200;

/** @typedef {{ state: State, description: string, tab: Tab, field?: string, time: number }} Step */

/** @type {State} */
export let state;
/** @type {Session} */
export let session = {
  key: newId(),
  tab: "inspect",
  examined: {},
  view: { ids: true, lanes_apart: false },
  paging: { example: "", pages: {} },
  audits: {},
  datasetUploads: [],
  link: "",
};
/** @type {Step[]} */
export const done = [];
/** @type {Step[]} */
export const undone = [];
let timer = 0;
let isUnsaved = false;

/**
 * One step of Undo. Keys that follow one another in the same `field` make one step together, unless one
 * `isApart`, as a paste is.
 * @param {string} description @param {State} next @param {{ field?: string, isApart?: boolean, tab?: Tab, announces?: boolean }} more
 */
export function change(description, next, { field, isApart, tab, announces } = {}) {
  const last = done.at(-1);
  if (field && !isApart && last?.field === field && !undone.length && Date.now() - last.time < TYPING_PAUSE) last.time = Date.now();
  else done.push({ state, description, tab: session.tab, field, time: Date.now() });
  if (done.length > MOST_STEPS) done.shift();
  undone.length = 0;
  // Its buttons belong to the state as it was.
  if (notice?.actions || notice?.isProblem) hush();
  if (announces) say(`${description}.`, { actions: { Undo: undo } });
  if (tab) remember({ tab });
  amend(next);
}

/** A change that the user did not make, and so no step of its own. @param {State} next */
export function amend(next) {
  state = next;
  changed();
}

/** @param {Partial<Session>} changes */
export function remember(changes) {
  session = { ...session, ...changes };
  changed();
}

export const undo = () => travel(done, undone, "Undone");
export const redo = () => travel(undone, done, "Redone");

/** @param {Step[]} from @param {Step[]} to @param {string} word */
function travel(from, to, word) {
  const step = from.pop();
  if (!step) return;
  to.push({ ...step, state, tab: session.tab, field: undefined });
  // The set-up holds on every tab. Anything else is shown where it changes.
  const places = /** @type {Place[]} */ (["inspect", "dataset"]);
  const differing = places.filter((place) => step.state.own[place] !== state.own[place] || step.state.visits[place] !== state.visits[place]);
  if (differing.length) remember({ tab: step.tab });
  say(`${word}: ${step.description}.`);
  amend(step.state);
}

/** Takes back the last step if it was typing in `field`, and leaves no trace of it. @param {string} field */
export function retract(field) {
  const step = done.at(-1)?.field === field && done.pop();
  if (step) amend(step.state);
  return Boolean(step);
}

/** @param {State} opening */
export function restore(opening) {
  try {
    const stored = JSON.parse(sessionStorage.getItem(STORED_AS) ?? "");
    [state, session] = [stored.state, { ...session, ...stored.session }];
  } catch {
    state = opening;
  }
  addEventListener("pagehide", save);
}

function changed() {
  clearTimeout(timer);
  timer = setTimeout(save, SAVING_PAUSE);
  redraw();
}

function save() {
  const stored = (/** @type {State} */ kept) => {
    try {
      sessionStorage.setItem(STORED_AS, JSON.stringify({ state: kept, session }));
      return true;
    } catch {
      return false;
    }
  };
  const wasUnsaved = isUnsaved;
  isUnsaved = !stored(state);
  if (!isUnsaved) return;
  const example = { ...state.own.inspect, text: "", form: /** @type {const} */ ("json"), before: undefined };
  const keepsSetup = stored({ ...state, own: { ...state.own, inspect: example }, visits: { ...state.visits, inspect: null } });
  const lost = keepsSetup ? "The example is too long for the browser to store" : "The browser lets this page store nothing";
  if (!wasUnsaved) say(`${lost}, so a reload would lose ${keepsSetup ? "it" : "your work"}.`, { stays: true });
}
