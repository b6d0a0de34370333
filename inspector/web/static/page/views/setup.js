// The user's set-up, which holds on every tab, and the line that stands in its place when a tab shows something else.
import { el } from "../drawing.js";
import { BUILTIN } from "../state/lanes.js";
import { guestOf, withVisit, withVisitChanged } from "../state/state.js";
import { change, session, state } from "../state/store.js";
import { link } from "./controls.js";
import { laneForm } from "./lane_form.js";

const KINDS = { sample: "Sample", case: "Case", run: "Run", row: "Row" };

export function setupBar() {
  if (guestOf(state, session.tab)) return null;
  const title = el("header", {}, el("h2", {}, "Your set-up"), el("small", {}, state.setup.length > 1 ? "lane A" : "for every tab"));
  return el("section.ti-card.ti-setup", { id: "ti-setup", "aria-label": "Your set-up" }, title, laneForm(state.setup[0], state.setup));
}

/** @param {Place} place */
export function visitLine(place) {
  const visit = state.visits[place];
  if (!visit) return null;
  const { kind, title, slots, usesSetup } = visit;
  const name = KINDS[kind].toLowerCase();
  const toggle = () => change(usesSetup ? `Went back to the ${name}'s lanes` : "Tried it under your set-up", withVisitChanged(state, place, { usesSetup: !usesSetup }));
  const leave = () => change(`Left the ${name}`, withVisit(state, place, null), { announces: kind === "case" || kind === "run" });
  return el(
    "p.ti-visit",
    {},
    el("span.ti-badge", {}, KINDS[kind]),
    el("span", {}, el("strong", {}, title), usesSetup && ", under your set-up"),
    slots.length > 0 && (!visit.run || visit.part) && link(usesSetup ? "Show its own lanes" : "Try it under my set-up", toggle),
    link(`Leave the ${name}`, leave),
  );
}

/** A verdict on the user's data must not pass for one on their model while the set-up names none. @param {Place} place @param {{ needsTrainer: boolean }} subject */
export function standInNote(place, { needsTrainer }) {
  const { tokenizer, recipe } = state.setup[0].lane;
  const missing = [tokenizer === BUILTIN && "tokenizer", needsTrainer && !recipe && "trainer"].filter(Boolean);
  if (guestOf(state, place) || !missing.length) return null;
  const used = [tokenizer === BUILTIN && "the built-in tokenizer", needsTrainer && !recipe && "a generic recipe"].filter(Boolean);
  return el("p.ti-remark", {}, `This result is for ${used.join(" and ")}. Give your ${missing.join(" and your ")} in the set-up above.`);
}
