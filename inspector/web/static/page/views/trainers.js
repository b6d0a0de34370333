// The card that compares trainers on the current row.
import { afterDrawing, el, redraw } from "../drawing.js";
import { addLane } from "../lane_actions.js";
import { query } from "../server/calls.js";
import { laneStamp } from "../server/disk.js";
import { catalogue } from "../state/catalogue.js";
import { edited, letter, nameOf, newSlot } from "../state/lanes.js";
import { newExample, slotsOf, withVisit } from "../state/state.js";
import { change, state } from "../state/store.js";
import { button, card, link, problem, remover, select } from "./controls.js";

const TYPING_PAUSE = 400;

const compared = query("compare", TYPING_PAUSE);
let isOpen = false;
let chosen = 0;

function toggle() {
  isOpen = !isOpen;
  afterDrawing(() => document.querySelector("#ti-trainers")?.scrollIntoView({ block: "nearest" }));
  redraw();
}

export const trainersButton = () => link("Compare trainers", toggle, { "aria-expanded": isOpen });

/** @param {{ example: string, lanes: Lane[], trusts_code: boolean }} shown */
export function trainerComparison({ example, lanes, trusts_code }) {
  const base = chosen < lanes.length ? chosen : 0;
  const wanted = isOpen && Boolean(example.trim());
  const { answer, isCurrent } = compared(wanted ? { example, lane: lanes[base], trusts_code, stamp: laneStamp(lanes[base]) } : null);
  if (!wanted) return null;
  const { files, isForeign } = slotsOf(state, "inspect")[base];

  /** @param {Answer} group */
  function row({ trainers, notes, html, is_kept: isKept, lane, example: reshaped }) {
    const slot = newSlot(lanes[base].serving ? edited(lane, { serving: lanes[base].serving, model: { server: null } }) : lane, { files, isForeign });
    const title = `The row as ${trainers[0]} takes it`;
    const open = () => change(`Opened the row for ${trainers[0]}`, withVisit(state, "inspect", { kind: "case", title, subject: newExample(reshaped), slots: [slot], usesSetup: false }));
    const disabled = !isCurrent || (!reshaped && lanes.length >= catalogue.most_lanes);
    const action = reshaped ? button("Open", open, { disabled }) : button("Add lane", () => addLane(slot), { disabled });
    const words = el("div", {}, el("p", { html }), notes.map((/** @type {string} */ note) => el("small", { html: note })));
    return el(isKept ? "li" : "li.ti-refused", {}, el("strong", {}, trainers.join(", ")), words, action);
  }

  /** @type {[number, string][]} */
  const choices = lanes.map((lane, number) => [number, `with lane ${letter(number)}'s tokenizer (${nameOf(lane)})`]);
  /** @param {number} number */
  function choose(number) {
    chosen = number;
    redraw();
  }
  const source = lanes.length > 1 && { ...select(choices, base, choose, { "aria-label": "Tokenizer for the comparison" }), selector: "select.ti-bare" };
  return card(
    "This row under each trainer",
    { id: "ti-trainers", "aria-busy": !isCurrent },
    [source, remover("Close the comparison", toggle)],
    problem(answer.error) || el("p", { role: "status" }, answer.verdict ?? "Comparing…"),
    el("ul", {}, answer.groups?.map(row)),
  );
}
