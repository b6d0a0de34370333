// Lanes and their slots, as values.
import { recipeOf } from "./catalogue.js";

export const BUILTIN = "builtin";
const GROUPS = ["options", "overrides", "model"];
const SOURCE = /^(lpe:)?(upload:\w+\/|local:)?(.*)$/s;

export const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** @param {unknown} one @param {unknown} other */
export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** @param {number} number */
export const letter = (number) => String.fromCharCode(65 + number);

/** @param {Lane} lane @param {Partial<Slot>} more @returns {Slot} */
export const newSlot = (lane = { tokenizer: BUILTIN }, more = {}) => ({ ...more, id: newId(), lane });

/** @param {Slot[]} slots */
export const trustsCode = (slots) => !slots.some((slot) => slot.isForeign);

/** @param {Lane} lane */
export function sourceOf({ tokenizer }) {
  const [, greedy = "", place = "", name] = /** @type {RegExpExecArray} */ (SOURCE.exec(tokenizer));
  return { greedy, place, name, isUpload: place.startsWith("upload:"), isAbsent: place === "local:" };
}

/** @param {Lane} lane */
export const nameOf = (lane) => lane.name ?? sourceOf(lane).greedy + sourceOf(lane).name;

/** Whatever its release. @param {Lane} lane */
export const trainerOf = (lane) => lane.recipe?.split("@")[0] ?? "";

/** @template {Record<string, any>} T @param {T} fields */
export const withoutEmpty = (fields) =>
  /** @type {T} */ (Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null && value !== undefined)));

/**
 * An emptied group goes, so that a case holds only what the user chose.
 * @template {Changes} T @param {T} lane @param {Changes} changes @returns {T}
 */
export function edited(lane, changes) {
  /** @type {Changes} */
  const fields = { ...lane, ...changes };
  for (const group of GROUPS.filter((name) => changes[name])) {
    const merged = withoutEmpty({ ...lane[group], ...changes[group] });
    fields[group] = Object.keys(merged).length ? merged : null;
  }
  return /** @type {T} */ (withoutEmpty(fields));
}

/** Changes from the server, which also describes `template_args` key by key. @param {Lane} lane @param {Changes} changes */
export function withChanges(lane, changes) {
  if (!changes.template_args) return edited(lane, changes);
  return edited(lane, { ...changes, template_args: withoutEmpty({ ...lane.template_args, ...changes.template_args }) });
}

/** The options that the lane's recipe does not have, or not with that value. @param {Lane} lane */
export function unsuitedOptions(lane) {
  const fields = recipeOf(lane)?.options;
  /** @param {[string, unknown]} option */
  const suits = ([name, value]) => fields?.some((field) => field.name === name && (field.choices?.includes(value) ?? true)) ?? true;
  return Object.entries(lane.options ?? {})
    .filter((option) => !suits(option))
    .map(([name]) => name);
}

/** What was decided for the example or the data, if it still holds for this lane. @param {Slot} slot @param {Decided} decided */
export const decisionsFor = (slot, decided) => (decided[slot.id]?.trainer === trainerOf(slot.lane) ? decided[slot.id].changes : {});

/** The lanes as the server gets them. @param {Slot[]} slots @param {Decided} decided */
export const lanesFor = (slots, decided) => slots.map((slot) => edited(slot.lane, decisionsFor(slot, decided)));

/** @param {Decided} decided @param {Slot} slot @param {Changes} changes @returns {Decided} */
export function withDecision(decided, slot, changes) {
  const earlier = decisionsFor(slot, decided);
  const merged = { ...earlier, ...changes, options: { ...earlier.options, ...changes.options } };
  // Null sets aside the lane's own option, and undefined takes a decision back.
  for (const [name, value] of Object.entries(merged.options)) if (value === undefined) delete merged.options[name];
  return { ...decided, [slot.id]: { trainer: trainerOf(slot.lane), changes: merged } };
}

/**
 * Of changes that were worked out for `then`, those that leave alone what the user has set since.
 * @param {Changes} changes @param {Record<string, any>} then @param {Record<string, any>} now @returns {Changes}
 */
export function stillWanted(changes, then, now) {
  const entries = Object.entries(changes).flatMap(([name, value]) => {
    if (GROUPS.includes(name)) return [[name, stillWanted(value ?? {}, then[name] ?? {}, now[name] ?? {})]];
    return same(then[name], now[name]) ? [[name, value]] : [];
  });
  return Object.fromEntries(entries);
}
