// Reads the state, and makes the next one. Nothing here draws, stores or asks the server.
import { catalogue } from "./catalogue.js";
import { formOf } from "./forms.js";
import { newId, newSlot, withChanges, withDecision } from "./lanes.js";

/** @param {string} text @param {Partial<Example>} more @returns {Example} */
export const newExample = (text, more = {}) => ({ id: newId(), text, form: formOf(text), decided: {}, ...more });

/** Nothing of an earlier dataset is in it. @param {string} name @param {Data["source"]} source @returns {Data} */
export const newData = (name = "", source = null) => ({ id: newId(), name, source, columns: {}, roles: {}, encoding: "", decided: {} });

/** @returns {State} */
export function openingState() {
  const own = { inspect: newExample(""), dataset: newData() };
  return withSample({ setup: [newSlot()], own, visits: { inspect: null, dataset: null } }, catalogue.opening);
}

/** @template {Place} P @param {State} state @param {P} place @returns {Subjects[P]} */
export const subjectOf = (state, place) => state.visits[place]?.subject ?? state.own[place];

/** The visit whose own lanes the tab shows, if any. @param {State} state @param {Tab} tab */
export function guestOf(state, tab) {
  const visit = tab === "tokenizer" ? null : state.visits[tab];
  return visit && !visit.usesSetup ? visit : null;
}

/** @param {State} state @param {Tab} tab */
export const slotsOf = (state, tab) => guestOf(state, tab)?.slots ?? state.setup;

/** @param {State} state @param {string} id */
export const slotById = (state, id) =>
  [state.setup, state.visits.inspect?.slots, state.visits.dataset?.slots].flat().find((slot) => slot?.id === id);

/** @template {Place} P @param {State} state @param {P} place @param {Visit<Subjects[P]> | null} visit @returns {State} */
export const withVisit = (state, place, visit) => ({ ...state, visits: { ...state.visits, [place]: visit } });

/** @template {Place} P @param {State} state @param {P} place @param {Partial<Visit<Subjects[P]>>} changes */
export function withVisitChanged(state, place, changes) {
  const visit = state.visits[place];
  return visit ? withVisit(state, place, { ...visit, ...changes }) : state;
}

/** What the user brings ends any visit, so only their own set-up judges it.
 * @template {Place} P @param {State} state @param {P} place @param {Subjects[P]} subject @returns {State} */
export const withOwn = (state, place, subject) => ({ ...withVisit(state, place, null), own: { ...state.own, [place]: subject } });

/** Changes what the tab shows, be it the user's own or a visit's.
 * @template {Place} P @param {State} state @param {P} place @param {Partial<Subjects[P]>} changes */
export function withSubject(state, place, changes) {
  const subject = { ...subjectOf(state, place), ...changes };
  return state.visits[place] ? withVisitChanged(state, place, { subject }) : withOwn(state, place, subject);
}

/** Changes the lanes that the tab shows. @param {State} state @param {Tab} tab @param {Slot[]} slots @returns {State} */
export const withSlots = (state, tab, slots) =>
  tab !== "tokenizer" && guestOf(state, tab) ? withVisitChanged(state, tab, { slots }) : { ...state, setup: slots };

/** Changes one lane, wherever it is by now. @param {State} state @param {string} id @param {(slot: Slot) => Slot} change @returns {State} */
export function withSlot(state, id, change) {
  /** @param {Slot[]} slots */
  const changed = (slots) => slots.map((slot) => (slot.id === id ? change(slot) : slot));
  /** @template S @param {Visit<S> | null} visit */
  const within = (visit) => (visit?.slots.some((slot) => slot.id === id) ? { ...visit, slots: changed(visit.slots) } : visit);
  return { ...state, setup: changed(state.setup), visits: { inspect: within(state.visits.inspect), dataset: within(state.visits.dataset) } };
}

/** Whoever changes their set-up expects to see it at work. But a run's ids belong to the run's own tokenizer.
 * @param {State} state @param {Tab} tab */
export function underSetup(state, tab) {
  const guest = guestOf(state, tab);
  return tab !== "tokenizer" && guest && guest.kind !== "run" ? withVisitChanged(state, tab, { usesSetup: true }) : state;
}

/** @param {Lane[]} lanes */
const foreignSlots = (lanes) => lanes.map((lane) => newSlot(lane, { isForeign: true }));

/** @param {State} state @param {Sample} sample */
export function withSample(state, { title, dataset, example, lanes }) {
  const visit = { kind: /** @type {const} */ ("sample"), title, slots: foreignSlots(lanes), usesSetup: false };
  if (dataset) return withVisit(state, "dataset", { ...visit, subject: newData(dataset, { sample_file: dataset }) });
  return withVisit(state, "inspect", { ...visit, subject: newExample(example) });
}

/** A config says nothing of the row that a sample happens to have. @param {State} state @param {string} text */
export function withFittingRow(state, text) {
  const note = "This verdict is about a made-up row that fits your config. Paste a row of your own, or drop your dataset.";
  return withVisit(state, "inspect", { kind: "sample", title: "A row that fits your config", note, subject: newExample(text), slots: [], usesSetup: true });
}

/** Whether the tab shows something of the user's, which waits for their set-up. @param {State} state @param {Tab} tab */
export function showsOwn(state, tab) {
  if (tab === "tokenizer") return false;
  const visit = state.visits[tab];
  return visit ? !visit.slots.length : Boolean(tab === "inspect" ? state.own.inspect.text.trim() : state.own.dataset.source);
}

/** A case with no lanes is only an example. @param {State} state @param {Example} subject @param {Lane[]} lanes
 * @param {{ kind: "case" | "run", title: string, note: string, run?: WholeRun }} about */
export function withCase(state, subject, lanes, about) {
  if (!lanes.length) return withOwn(state, "inspect", subject);
  return withVisit(state, "inspect", { ...about, subject, slots: foreignSlots(lanes), usesSetup: false });
}

/** Shows one of the open run's examples, or with none the whole run. @param {State} state @param {string | undefined} part */
export function withRunPart(state, part) {
  const run = state.visits.inspect?.run;
  return run ? withVisitChanged(state, "inspect", { part, subject: newExample(run.examples[part ?? "steps"]) }) : state;
}

/** Each part of a fix goes where it belongs: to the lane, or to the example or data that it describes.
 * @param {State} state @param {Place} place @param {string} id @param {{ setup: Changes, data: Changes }} fix */
export function withFix(state, place, id, { setup, data }) {
  const fixed = withSlot(state, id, (slot) => ({ ...slot, lane: withChanges(slot.lane, setup) }));
  const slot = slotById(fixed, id);
  if (!slot || !Object.keys(data).length) return fixed;
  return withSubject(fixed, place, { decided: withDecision(subjectOf(fixed, place).decided, slot, { options: data }) });
}
