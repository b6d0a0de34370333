// What the user can do to a lane.
import { act } from "./server/calls.js";
import { upload } from "./server/uploads.js";
import { edited, letter, nameOf, newSlot, sourceOf, unsuitedOptions } from "./state/lanes.js";
import { complain, say } from "./state/notice.js";
import { slotById, slotsOf, underSetup, withSlot, withSlots } from "./state/state.js";
import { change, session, state, undo } from "./state/store.js";

/** @param {State} next @param {string} id */
export const shownIfSetup = (next, id) => (next.setup.some((slot) => slot.id === id) ? underSetup(next, session.tab) : next);

/** @param {string} id @param {string} description @param {(slot: Slot) => Slot} edit @param {Parameters<typeof change>[2]} more */
export const changeSlot = (id, description, edit, more = {}) => change(description, shownIfSetup(withSlot(state, id, edit), id), more);

/** @param {Slot} slot @param {string} name For Undo. @param {Changes} changes */
export const setFields = ({ id }, name, changes) =>
  changeSlot(id, `Changed ${name}`, (slot) => ({ ...slot, lane: edited(slot.lane, changes) }), { field: `${id} ${name}` });

/** @param {Slot} slot @param {string | undefined} recipe */
export function setRecipe(slot, recipe) {
  const lane = edited(slot.lane, { recipe });
  const unsuited = unsuitedOptions(lane);
  const suited = edited(lane, { options: Object.fromEntries(unsuited.map((name) => [name, null])) });
  const description = `Changed the trainer${unsuited.length ? `, which does not take ${unsuited.join(", ")}` : ""}`;
  changeSlot(slot.id, description, () => ({ ...slot, lane: suited }), { announces: unsuited.length > 0 });
}

/**
 * Of a case, every lane that waits for the same files gets them.
 * @param {State} current @param {string} id @param {string} source @param {string[]} [files]
 */
export function withTokenizer(current, id, source, files) {
  const own = slotById(current, id);
  if (!own) return current;
  const { name, isAbsent } = sourceOf(own.lane);
  const waiting = isAbsent ? (current.visits.inspect?.slots ?? []) : [];
  const slots = [own, ...waiting.filter(({ lane }) => sourceOf(lane).isAbsent && sourceOf(lane).name === name)];
  /** @param {Slot} slot @returns {Slot} */
  function supplied({ id, lane, config }) {
    const greedy = files || isAbsent ? sourceOf(lane).greedy : "";
    const changed = edited(lane, { tokenizer: greedy + source, name: isAbsent ? lane.name : null });
    return { id, lane: changed, files, config: config && { ...config, missingModel: null } };
  }
  return slots.reduce((next, slot) => withSlot(next, slot.id, supplied), current);
}

/** @param {Slot} slot @param {string} source */
export const setTokenizer = ({ id }, source) => change("Changed the tokenizer", shownIfSetup(withTokenizer(state, id, source), id));

/** For the server, which adds files to a lane's earlier upload and names the whole. @param {string} id */
export function uploadFields(id) {
  const others = [...state.setup, ...(state.visits.inspect?.slots ?? [])].filter((slot) => slot.id !== id);
  return { adds_to: slotById(state, id)?.lane.tokenizer ?? "", taken: others.map(({ lane }) => nameOf(lane)) };
}

/** @param {string} id @param {File[]} files @param {string[]} without */
export function uploadTokenizer(id, files, without = []) {
  return upload("keep_upload", files, () => ({ ...uploadFields(id), without }), (answer) => {
    if (answer.error) return complain(answer.error);
    if (!slotById(state, id)) return complain("The lane was removed while its files were on their way.");
    change("Changed the tokenizer's files", shownIfSetup(withTokenizer(state, id, answer.source, answer.files), id));
    if (files.length) offerOnlyNew(id, answer);
  });
}

/** @param {string} id @param {Answer} kept */
export function offerOnlyNew(id, { earlier }) {
  if (!earlier.length) return;
  const actions = { "Use only the new files": () => uploadTokenizer(id, [], earlier), Undo: undo };
  say(`Added to the files that you uploaded before: ${earlier.join(", ")}.`, { actions, stays: true });
}

/** One source takes the place of any other. @param {Slot} slot @param {{ serving?: Lane["serving"], template?: string }} source @returns {Slot} */
export const withServing = (slot, { serving, template }) =>
  ({ ...slot, lane: edited(slot.lane, { serving, model: { serving_template: template, server: null } }) });

/** @param {Slot} slot @param {Parameters<typeof withServing>[1]} source */
export const setServing = ({ id }, source) => changeSlot(id, "Changed the serving", (slot) => withServing(slot, source));

/** @param {Slot} slot @param {File[]} files */
export function uploadServing(slot, files) {
  return upload("read_serving", files, () => ({}), ({ source, text, error }) =>
    error ? complain(error) : setServing(slot, source ? { serving: { source } } : { template: text }),
  );
}

/** Answers with the slot as the config leaves it. @param {Slot} slot @param {string} text @returns {Promise<Answer & { edit?: (slot: Slot) => Slot }>} */
export async function readConfig(slot, text) {
  const answer = await act("fill_lane", { config: text, lane: edited(slot.lane, { serving: null }) });
  if (answer.error) return answer;
  const config = { text, summary: answer.summary, missingModel: answer.missing_model };
  const keepsTokenizer = answer.lane.tokenizer === slot.lane.tokenizer;
  /** @param {Slot} now */
  const edit = (now) =>
    keepsTokenizer
      ? { ...now, config, lane: edited(answer.lane, { tokenizer: now.lane.tokenizer, serving: now.lane.serving }) }
      : { id: now.id, config, lane: edited(answer.lane, { serving: now.lane.serving }), isForeign: true };
  return { edit };
}

/** @param {Slot} slot @returns {string} Its id. */
export function addLane(slot) {
  const slots = slotsOf(state, session.tab);
  const added = newSlot(slot.lane, slot);
  change(`Added lane ${letter(slots.length)}`, withSlots(state, session.tab, [...slots, added]));
  return added.id;
}

/** The same vocabulary under the longest-prefix engine. @param {Slot} slot */
export const addGreedyLane = (slot) => addLane({ ...slot, lane: edited(slot.lane, { tokenizer: `lpe:${slot.lane.tokenizer}`, name: null }) });

/** @param {Lane} lane */
export const isGreedy = (lane) => /^(builtin$|lpe:)/i.test(lane.tokenizer);

/** @param {number} number */
export function removeLane(number) {
  const next = withSlots(state, session.tab, slotsOf(state, session.tab).toSpliced(number, 1));
  change(`Removed lane ${letter(number)}`, next, { announces: true });
}

/** @param {Slot} slot */
export function useAsSetup(slot) {
  const setup = state.setup.with(0, newSlot(slot.lane, slot));
  change(`Made ${nameOf(slot.lane)} your set-up`, underSetup({ ...state, setup }, session.tab), { announces: true });
}
