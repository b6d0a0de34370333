// The Tokenizer tab: one lane's summary, check and vocabulary, and how it compares with another.
import { plot } from "../../plot.js";
import { afterDrawing, el, redraw } from "../drawing.js";
import { examine } from "../lane_actions.js";
import { call, query } from "../server/calls.js";
import { laneStamp } from "../server/disk.js";
import { loadOf } from "../server/loads.js";
import { letter, nameOf, same, trustsCode } from "../state/lanes.js";
import { complain } from "../state/notice.js";
import { guestOf } from "../state/state.js";
import { session, state } from "../state/store.js";
import { button, card, link, problem, select, withText } from "./controls.js";
import { addLaneToCompare, lanesCard } from "./lanes.js";
import { resultIsDrawn } from "./reveal.js";
import { shareSheet } from "./sharing.js";

/** @type {[string, string][]} */
const MODES = [["text", "Text"], ["id", "Ids"], ["regex", "Regex"]];
/** @type {Record<string, string>} */
const HINTS = { text: "Part of a token, an id, or a list of ids", id: "13, 198 or 100-120", regex: "^ [A-Z]\\w+$" };
const CHART_NOTE = "One short passage in each script; lower is cheaper. Hatched bars include unknown tokens, which hide text.";
const TYPING_PAUSE = 150;

const QUERIES = {
  summary: query("describe"),
  check: query("check_lane", TYPING_PAUSE),
  vocabulary: query("search_vocabulary"),
  diff: query("compare_lanes", TYPING_PAUSE),
  chart: query("chart_scripts", TYPING_PAUSE),
};
const canvas = Object.assign(document.createElement("div"), { role: "img", ariaLabel: "Bar chart of tokens per character by script" });
/** @type {unknown} */
let plotted;
let chosen = { other: "", query: "", mode: "text", page: 0, weights: "" };

/** @param {Partial<typeof chosen>} changes */
function choose(changes) {
  chosen = { ...chosen, page: 0, ...changes };
  redraw();
}

/** What decides a lane's ids and chats, whatever its trainer. @param {Slot} slot */
const tokenizerOf = ({ lane }) => [lane.tokenizer, lane.loader, lane.overrides, lane.template, lane.template_args];

/** @param {Slot[]} slots */
const about = (...slots) => ({ trusts_code: trustsCode(state.setup.includes(slots[0]) ? [...state.setup, ...slots] : slots), stamps: slots.map(({ lane }) => laneStamp(lane)) });

export function tokenizerTab() {
  const guest = guestOf(state, "inspect");
  /** @param {Slot[]} slots @param {string} group @returns {[Slot, string, string][]} */
  const listed = (slots, group) => slots.map((slot, number) => [slot, `${letter(number)} · ${nameOf(slot.lane)}`, group]);
  const choices = [...listed(state.setup, "Your lanes"), ...listed(guest?.slots ?? [], `The ${guest?.kind} on the Inspect tab`)];
  const examined = session.examined.beside === guest?.slots[0].id && choices.find(([{ id }]) => id === session.examined.slot)?.[0];
  const slot = examined || (guest && guest.kind !== "sample" ? guest.slots[0] : state.setup[0]);
  const others = choices.filter(([other]) => !same(tokenizerOf(other), tokenizerOf(slot)));
  const other = (others.find(([{ id }]) => id === chosen.other) ?? others.find(([each]) => state.setup.includes(each)))?.[0];
  const { lane } = slot;
  const { since, awaited, error } = loadOf({ ...lane, drawn: undefined }, about(slot).trusts_code);
  const request = since || error ? null : { lane, ...about(slot) };
  const charted = state.setup.includes(slot) || !guest ? state.setup : guest.slots;

  const picker = choices.length > 1 && select(choices, slot, ({ id }) => [examine(id), choose({})], { "aria-label": "Lane to show" });
  /** @type {[Slot | undefined, string, string?][]} */
  const otherChoices = other ? others : [[undefined, "Choose a lane"], ...others];
  const otherPicker = others.length > 0 && select(otherChoices, other, (each) => choose({ other: each?.id }), { "aria-label": "Lane to compare with" });
  const search = el(
    "div.ti-search",
    {},
    el("input", { type: "search", value: chosen.query, spellcheck: "false", placeholder: HINTS[chosen.mode], "aria-label": "Search the vocabulary", oninput: withText((query) => choose({ query })) }),
    select(MODES, chosen.mode, (mode) => choose({ mode }), { "aria-label": "Search by" }),
  );
  /** @param {{ target: HTMLElement }} event */
  const onclick = ({ target: { dataset } }) => dataset.vocabularyPage && choose({ page: Number(dataset.vocabularyPage) });
  const noDiff = el("p.ti-quiet", {}, "To see what differs between two tokenizers, ", link("add a lane", addLaneToCompare), " and give it the other one.");
  const { query: text, mode, page } = chosen;
  const toCheck = request && { ...request, weights: chosen.weights === lane.tokenizer };
  const toCompare = request && other ? { lane, other: other.lane, ...about(slot, other) } : null;
  /** @param {Child} choice @param {string} name @param {string} handler @param {object | null} asked */
  const controls = (choice, name, handler, asked) => el("div.ti-view", {}, choice, asked && shareSheet(name, () => call(handler, { ...asked, shares: true })));
  const cards = [
    card("Check", {}, controls(picker, "tokenizer-check", "check_lane", toCheck), problem(error ?? awaited) || part("check", toCheck, weightsOffer(lane))),
    card("Diff", {}, controls(otherPicker, "tokenizer-diff", "compare_lanes", toCompare), other ? part("diff", toCompare) : noDiff),
    card("Summary", { "data-half": true }, null, part("summary", request)),
    card("Vocabulary", { onclick, "data-half": true }, null, search, part("vocabulary", request && { ...request, query: text, mode, page })),
    card("Tokens per character", {}, null, part("chart", request && { lanes: charted.map((each) => each.lane), ...about(...charted) }), el("small", {}, CHART_NOTE)),
  ];
  return el("div.ti-workspace", {}, el("div.ti-inputs", {}, lanesCard()), el("div.ti-result.ti-tokenizer-report", {}, error ? cards[0] : cards));
}

/** @param {Lane} lane @returns {(answer: Answer) => Child} */
function weightsOffer({ tokenizer }) {
  const hint = el("small", {}, "Downloads only its embedding rows, to find tokens that were never trained.");
  return ({ offers_weights: isOffered, error }) =>
    isOffered
      ? el("div.ti-row", {}, button("Check the weights too", () => choose({ weights: tokenizer })), hint)
      : error && chosen.weights === tokenizer && button("Check without the weights", () => choose({ weights: "" }));
}

/** A card's content. Each has a request of its own, so that a slow one holds up no other. @param {keyof typeof QUERIES} name @param {object | null} request @param {(answer: Answer) => Child} [more] */
function part(name, request, more) {
  const { answer: last, isCurrent } = QUERIES[name](request);
  const answer = request ? last : {};
  if (name === "check" && request && isCurrent) resultIsDrawn({ isFinal: true });
  if (answer.figure && answer.figure !== plotted) {
    plotted = answer.figure;
    afterDrawing(() => plot(canvas, answer.figure).catch(() => complain("The chart could not be drawn. Reload the page.")));
  }
  const content = problem(answer.error) || (answer.figure ? canvas : answer.html && el("div", { html: answer.html }));
  return el("div.ti-part", { id: `ti-tokenizer-${name}`, "aria-busy": !request || !isCurrent }, content, more?.(answer));
}
