// What the user can do to a lane.
import { act } from "./server/calls.js";
import { upload } from "./server/uploads.js";
import { holdsIds } from "./state/forms.js";
import { BUILTIN, edited, letter, nameOf, newSlot, sourceOf, unsuitedOptions } from "./state/lanes.js";
import { complain, say } from "./state/notice.js";
import { namesIn, ownedPart, ownerOf, underOwner, without, withPart } from "./state/owners.js";
import { guestOf, slotById, slotsOf, subjectOf, underSetup, withFittingRow, withSlot, withSlots } from "./state/state.js";
import { change, remember, session, state, undo } from "./state/store.js";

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
 * @param {State} current @param {string} id @param {{ source: string, files?: string[], isSame?: boolean }} given
 * `isSame` says that the lane's settings were made for this one.
 */
export function withTokenizer(current, id, { source, files, isSame }) {
  const own = slotById(current, id);
  if (!own) return current;
  const { name, isAbsent } = sourceOf(own.lane);
  const waiting = isAbsent ? (current.visits.inspect?.slots ?? []) : [];
  const slots = [own, ...waiting.filter(({ lane }) => sourceOf(lane).isAbsent && sourceOf(lane).name === name)];
  // Ids ask for the tokenizer that made them, and not for the one that an earlier config lacked.
  const isForIds = session.tab === "inspect" && holdsIds(subjectOf(current, "inspect").text);
  /** @param {Slot} slot @returns {Slot} */
  function supplied(slot) {
    const tokenizer = (files || isAbsent ? sourceOf(slot.lane).greedy : "") + source;
    const keeps = isSame || isAbsent || (slot.awaitsTokenizer && !isForIds);
    const { lane, aside, config } = keeps ? slot : underOwner(slot, tokenizer);
    const changed = edited(lane, { tokenizer, name: isAbsent ? lane.name : null, drawn: null });
    return { id: slot.id, lane: changed, files, aside, config: config && { ...config, missingModel: null } };
  }
  return slots.reduce((next, slot) => withSlot(next, slot.id, supplied), current);
}

/** The Tokenizer tab shows this lane from now on. @param {string} slot */
export const examine = (slot) => remember({ examined: { slot, beside: guestOf(state, "inspect")?.slots[0].id } });

/** After a change of tokenizer. @param {Slot | undefined} before @returns {boolean} Whether there was anything to say. */
export function tellWhatIsAside(before) {
  const now = before && slotById(state, before.id);
  if (!before || !now || now.aside === before.aside) return false;
  const part = now.aside?.[ownerOf(before.lane.tokenizer)] ?? {};
  const names = namesIn(part);
  if (!names.length) return false;
  const reuse = () => changeSlot(now.id, "Used the earlier settings", (slot) => ({ ...slot, lane: withPart(slot.lane, part) }));
  say(`Put aside with ${nameOf(before.lane)}: ${names.join(", ")}. It all returns with that tokenizer.`, { actions: { "Use it here too": reuse, Undo: undo }, stays: true });
  return true;
}

/** @param {string} description @param {string} id @param {Parameters<typeof withTokenizer>[2]} given */
function changeTokenizer(description, id, given) {
  const before = slotById(state, id);
  change(description, shownIfSetup(withTokenizer(state, id, given), id));
  if (id === state.setup[0].id) examine(id);
  tellWhatIsAside(before);
}

/** @param {Slot} slot @param {string} source */
export const setTokenizer = ({ id }, source) => changeTokenizer("Changed the tokenizer", id, { source });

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
    changeTokenizer("Changed the tokenizer's files", id, { source: answer.source, files: answer.files, isSame: answer.earlier.length > 0 });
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

/**
 * `use` gives the state as the config leaves it, and `tell` then says what became of the user's own settings.
 * @param {Slot} slot @param {string} text @returns {Promise<Answer & { use?: (current: State) => State, tell?: () => void }>}
 */
export async function readConfig({ id, lane }, text) {
  const visit = state.visits.inspect;
  const lacksRow = id === state.setup[0].id && (visit ? visit.kind === "sample" : !state.own.inspect.text.trim());
  const answer = await act("fill_lane", { config: text, ...(lacksRow && { lane: { tokenizer: lane.tokenizer, loader: lane.loader } }) });
  if (answer.error) return answer;
  const { tokenizer: named, ...fields } = answer.lane;
  const config = { text, summary: answer.summary, missingModel: answer.missing_model, fields };
  /** @type {Slot | undefined} */
  let before;
  /** @param {Slot} now @returns {Slot} */
  function filled(now) {
    // Of what the lane had, only the user's own settings for this very tokenizer stay.
    before = { ...now, lane: without(now.lane, now.config?.fields ?? {}) };
    const tokenizer = named ?? now.lane.tokenizer;
    const moved = underOwner(before, tokenizer);
    const own = { ...ownedPart(moved.lane), options: undefined, tokenizer, loader: now.lane.loader };
    const awaitsTokenizer = !named && (Boolean(config.missingModel) || tokenizer === BUILTIN);
    const changed = { ...moved, config, awaitsTokenizer, lane: edited(own, fields) };
    return tokenizer === now.lane.tokenizer ? changed : { ...changed, files: undefined, isForeign: true };
  }
  function tell() {
    const template = before?.lane.template;
    if (tellWhatIsAside(before) || template === undefined || template === slotById(state, id)?.lane.template) return;
    say("The config's chat template took the place of the one that you edited.", { actions: { Undo: undo }, stays: true });
  }
  /** @param {State} current */
  function use(current) {
    const next = shownIfSetup(withSlot(current, id, filled), id);
    return answer.example && current.visits.inspect === visit ? withFittingRow(next, answer.example) : next;
  }
  return { use, tell };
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
