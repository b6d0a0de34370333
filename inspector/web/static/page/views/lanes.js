// The card that lists the lanes in which a tab shows its subject, and adds or removes them.
import { el, focusSoon, redraw } from "../drawing.js";
import { addGreedyLane, addLane, isGreedy, removeLane, useAsSetup } from "../lane_actions.js";
import { loadOf } from "../server/loads.js";
import { catalogue } from "../state/catalogue.js";
import { BUILTIN, decisionsFor, edited, letter, nameOf, sourceOf, trustsCode } from "../state/lanes.js";
import { guestOf, slotsOf, subjectOf, withSlots, withSubject, withVisitChanged } from "../state/state.js";
import { change, session, state } from "../state/store.js";
import { button, card, fold, link, prose, remover } from "./controls.js";
import { laneForm, loadLine, tag } from "./lane_form.js";

/** @typedef {{ error?: string | null, source?: string, outcome?: string | null }} Outcome */

/** The slot whose settings are open. */
let opened = "";

/** @param {string} id */
function open(id) {
  opened = id;
  redraw();
}

export function addLaneToCompare() {
  open(addLane(slotsOf(state, session.tab)[0]));
  focusSoon("#ti-lanes .ti-source input");
}

/** @param {Outcome[]} results By lane, where the tab has them. @param {Child} [control] */
export function lanesCard(results = [], control) {
  const { tab } = session;
  const [slots, guest] = [slotsOf(state, tab), guestOf(state, tab)];
  const isSample = guest?.kind === "sample";
  const isFull = slots.length >= catalogue.most_lanes;
  const absent = [...new Set(slots.filter(({ lane }) => !lane.drawn).map(({ lane }) => sourceOf(lane)).flatMap(({ name, isAbsent }) => (isAbsent ? [name] : [])))];
  const unlock = () => tab !== "tokenizer" && change("Made the sample a case to edit", withVisitChanged(state, tab, { kind: "case" }));
  const adders = [
    button("+ Add lane", addLaneToCompare, { disabled: isFull, title: "A copy of lane A, to change and compare" }),
    !isGreedy(slots[0].lane) && button("+ LPE lane", () => addGreedyLane(slots[0]), { disabled: isFull, title: "Lane A's vocabulary, cut by longest-prefix matching" }),
  ];
  const rows = [
    slots.map((slot, number) => laneRow(slot, number, results[number] ?? {})),
    el("div.ti-row", {}, isSample ? link("Edit these lanes", unlock) : adders),
  ];
  // The result names a sample's lanes anyway.
  if (isSample) return el("section.ti-card", { id: "ti-lanes", key: "sample" }, guest.note && el("p.ti-remark", {}, guest.note), fold("The sample's lanes: what A, B… stand for", rows, control, withheldCode(slots)));
  return card(
    guest ? `The ${guest.kind}'s lanes` : "Lanes",
    { id: "ti-lanes" },
    control,
    guest?.note && el("p.ti-remark", {}, guest.note),
    absent.length > 0 && el("p.ti-remark", {}, `This case needs ${absent.join(" and ")}, whose files could not travel with it. Drop them here, or edit the lane.`),
    rows,
    withheldCode(slots),
  );
}

/** @param {Slot} slot @param {number} number @param {Outcome} result */
function laneRow(slot, number, { error, source, outcome }) {
  const [slots, guest] = [slotsOf(state, session.tab), guestOf(state, session.tab)];
  const [isSetup, isSample] = [!guest && number === 0, guest?.kind === "sample"];
  const isOpen = opened === slot.id && !isSetup && !isSample;
  const load = loadOf(slot.lane, trustsCode(slots));
  const limit = typeof slot.lane.max_length === "number" && `limit ${slot.lane.max_length}`;
  const summary = el("small", {}, [isSetup && "your set-up", source || slot.lane.recipe, limit, outcome].filter(Boolean).join(" · "));
  const adopt = link("Use as my set-up", () => useAsSetup(slot), { "aria-label": `Use lane ${letter(number)} as my set-up` });
  return el(
    "div.ti-lane",
    { key: slot.id },
    el(
      "div.ti-lane-title",
      {},
      el("b.ti-letter", {}, letter(number)),
      el("div", {}, el("strong", {}, nameOf(slot.lane)), summary, !isOpen && !isSetup && loadLine(load), error && !load.error && el("small.ti-failure", {}, prose(error)), isSample && adopt),
      !isSetup && !isSample && link(isOpen ? "Close" : "Edit", () => open(isOpen ? "" : slot.id), { "aria-expanded": isOpen, "aria-label": `Edit lane ${letter(number)}` }),
      !isSample && slots.length > 1 && remover(`Remove lane ${letter(number)}`, () => removeLane(number)),
    ),
    isOpen && laneForm(slot, slots),
    isOpen && guest && el("div.ti-row", {}, adopt),
  );
}

/** Whoever made a case, a sample or a config chose its repos, and the user's trust was not given to those. @param {Slot[]} slots */
function withheldCode(slots) {
  if (!catalogue.may_run_code || trustsCode(slots) || slots.every(({ lane }) => lane.tokenizer === BUILTIN)) return null;
  const allow = () => change("Allowed repo code", withSlots(state, session.tab, slots.map((slot) => ({ ...slot, isForeign: false }))));
  return el("p.ti-remark", {}, "No repo's code runs, because you did not choose these tokenizers yourself. Check their names first. ", link("Allow repo code", allow));
}

/** What holds for this example or data alone. @param {Place} place */
export function decisions(place) {
  const [{ decided }, slots] = [subjectOf(state, place), slotsOf(state, place)];
  const items = slots.flatMap((slot, number) => {
    const changes = decisionsFor(slot, decided);
    /** @param {string} name @param {unknown} value @param {Changes} removal */
    function item(name, value, removal) {
      const without = { ...decided, [slot.id]: { ...decided[slot.id], changes: edited(changes, removal) } };
      const remove = () => change(`Removed ${name}`, withSubject(state, place, { decided: without }));
      return value === null || value === undefined ? [] : [tag(`${slots.length > 1 ? `${letter(number)}: ` : ""}${name}`, value, remove)];
    }
    const options = Object.entries(changes.options ?? {}).flatMap(([name, value]) => item(name, value, { options: { [name]: null } }));
    return [...item("recipe", changes.recipe, { recipe: null }), ...options];
  });
  return items.length > 0 && el("div.ti-field", { key: "decided" }, el("span", {}, `For this ${place === "inspect" ? "example" : "data"} only`), el("ul.ti-tags", {}, items));
}
