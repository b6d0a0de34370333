// The Inspect tab: one example in its lanes.
import { results } from "../../results.js";
import { bringText, withOpened } from "../arrivals.js";
import { afterDrawing, el } from "../drawing.js";
import { shownIfSetup } from "../lane_actions.js";
import { act, query } from "../server/calls.js";
import { laneStamp } from "../server/disk.js";
import { loadOf, waitingLanes } from "../server/loads.js";
import { catalogue } from "../state/catalogue.js";
import { formOf, fits } from "../state/forms.js";
import { lanesFor, letter, trustsCode } from "../state/lanes.js";
import { guestOf, newExample, slotsOf, subjectOf, withFix, withOwn, withSubject, withVisitChanged } from "../state/state.js";
import { amend, change, remember, retract, session, state } from "../state/store.js";
import { button, checkbox, menu, problem } from "./controls.js";
import { exampleCard, PASTE_BOX } from "./example.js";
import { lanesCard } from "./lanes.js";
import { resultIsDrawn } from "./reveal.js";
import { wayBackToRun, wholeRun } from "./run.js";
import { standInNote, visitLine } from "./setup.js";
import { shareCase } from "./sharing.js";
import { trainerComparison, trainersButton } from "./trainers.js";

const FIX_PAUSE = 200;
const EMPTY = "Paste a row of your data, or the ids that your trainer printed. You see each token that the model reads, which of them it is trained on, and any fault.";
/** @type {Record<string, string>} */
const MISPLACED = { run: "Open it", config: "Use it as my set-up", dataset: "Audit it as a dataset", template: "Use it as my chat template", modelfile: "Use it as my serving" };

const shown = query("show");
const checked = query("check_fixes", FIX_PAUSE);
const opened = query("open_case");
const report = results({ onPage, onApply });
/** What `report` holds. */
let painted = { subject: "", answer: /** @type {Answer} */ ({}), fixes: /** @type {Answer | undefined} */ (undefined) };

/** The case that the tab shows, as the server takes it. */
function shownCase() {
  const [{ id, text, decided }, slots] = [subjectOf(state, "inspect"), slotsOf(state, "inspect")];
  const pages = session.paging.example === id ? session.paging.pages : {};
  return { example: text, lanes: lanesFor(slots, decided), trusts_code: trustsCode(slots), is_setup: !guestOf(state, "inspect"), lanes_apart: session.view.lanes_apart, pages };
}

/** @param {string} sequence @param {number} page */
function onPage(sequence, page) {
  remember({ paging: { example: subjectOf(state, "inspect").id, pages: { ...shownCase().pages, [sequence]: page } } });
}

/** @param {Answer} fix */
function onApply({ lane, example: text, setup, data }) {
  const [{ id }, { form }] = [slotsOf(state, "inspect")[lane], subjectOf(state, "inspect")];
  const edited = text ? withSubject(state, "inspect", { text, form: fits(text, form) ? form : formOf(text), before: undefined }) : state;
  change(`Applied the fix for lane ${letter(lane)}`, shownIfSetup(withFix(edited, "inspect", id, { setup, data }), id), { announces: true });
}

export function inspectTab() {
  const { run, part } = state.visits.inspect ?? {};
  if (run && !part) return wholeRun(run, shownCase);
  const [asked, { id }] = [shownCase(), subjectOf(state, "inspect")];
  const subject = [id, ...slotsOf(state, "inspect").map((slot) => slot.id)].join();
  const waiting = waitingLanes(asked.lanes, asked.trusts_code);
  const request = asked.example.trim() ? { ...asked, waiting, subject, stamps: asked.lanes.map(laneStamp) } : null;
  const { answer: last, request: answered, isCurrent } = shown(request);
  // The result for another example, or in other lanes, is not shown even for a moment.
  const isOurs = request && /** @type {typeof request | null} */ (answered)?.subject === subject;
  const answer = isOurs ? last : {};
  const fixes = checked(isCurrent && answer.has_findings ? request : null);
  const isLoading = Object.values(waiting).includes(null);
  const asCase = isCurrent && answer.belongs === "case" ? openPasted(asked.example) : undefined;
  const error = asCase ?? answer.error;
  dropUnreachableLane();
  paint(subject, answer, isCurrent && fixes.isCurrent && fixes.answer.fixes ? fixes.answer : undefined);
  if (isCurrent) resultIsDrawn({ isFinal: !isLoading });

  const remedy = MISPLACED[answer.belongs] && button(MISPLACED[answer.belongs], () => moveOut(asked.example));
  const controls = el(
    "div.ti-view",
    {},
    menu(
      "View",
      checkbox("Ids", session.view.ids, (ids) => remember({ view: { ...session.view, ids } })),
      checkbox("Lanes side by side", session.view.lanes_apart, (lanes_apart) => remember({ view: { ...session.view, lanes_apart } })),
    ),
    shareCase(shownCase),
  );
  const hasReport = Boolean(request) && painted.subject === subject;
  // No trainer builds ids that are already built.
  const hasRow = Boolean(request) && !(hasReport && painted.answer.shape === "ids");
  const note = answer.hint ? el("p.ti-remark", {}, answer.hint) : standInNote("inspect", { needsTrainer: !["ids", "text", "tokens", "task"].includes(painted.answer.shape) });
  report.element.classList.toggle("ti-ids", session.view.ids);
  report.element.classList.toggle("ti-stale", Boolean(error));
  const result = el(
    "div.ti-result",
    { "aria-busy": Boolean(request) && (!isCurrent || isLoading || (answer.belongs === "case" && !error)), "data-checking": String(Boolean(answer.has_findings) && !fixes.isCurrent) },
    el("div.ti-above", {}, visitLine("inspect") ?? (hasReport && note), Boolean(request) && controls),
    wayBackToRun(),
    hasReport && state.visits.inspect && note,
    !guestOf(state, "inspect") && state.visits.inspect?.note && el("p.ti-remark", {}, state.visits.inspect.note),
    answer.held && heldInText(answer.held),
    trainerComparison(hasRow ? asked : { ...asked, example: "" }),
    problem(error, remedy),
    hasReport ? report.element : !error && el("p.ti-card.ti-empty", {}, request ? "Working…" : EMPTY),
    el("p.ti-spoken", { role: "status" }, hasReport && painted.answer.verdict),
  );
  const inputs = el("div.ti-inputs", {}, exampleCard(answer.shape), lanesCard(answer.lanes, hasRow && trainersButton()));
  return el("div.ti-workspace", { "data-opening": guestOf(state, "inspect")?.title === catalogue.opening.title }, inputs, result);
}

/** @param {{ text: string, shape: string }} held */
function heldInText({ text, shape }) {
  if (subjectOf(state, "inspect").form === "json") return null;
  const what = shape === "ids" ? "token ids" : "a whole row";
  const open = () => change(`Opened the text as ${what}`, withOwn(state, "inspect", newExample(text)));
  return el("p.ti-remark", {}, `One of your boxes holds ${what}, and the verdict below takes that for plain text. `, button(`Open it as ${what}`, open));
}

/** @param {string} subject @param {Answer} answer @param {Answer | undefined} fixes */
function paint(subject, answer, fixes) {
  const isNew = Boolean(answer.html) && answer !== painted.answer;
  const changesFixes = isNew || fixes !== painted.fixes;
  painted = isNew ? { subject, answer, fixes } : { ...painted, fixes };
  afterDrawing(() => {
    if (isNew) report.paint(answer.html, JSON.stringify([subject, answer.lanes.map((/** @type {Answer} */ lane) => Boolean(lane.outcome))]));
    if (changesFixes && fixes) report.showFixes([...fixes.fixes, ...fixes.advice]);
    else if (changesFixes) report.withdrawFixes();
  });
}

/** The text was no example, so the example goes back to what it was. */
function takeBackPaste() {
  if (!retract(PASTE_BOX)) amend(withOwn(state, "inspect", newExample("")));
}

/** @param {string} text */
async function moveOut(text) {
  const { error } = await act("sort_text", { text });
  if (!error) takeBackPaste();
  await bringText(text);
}

/** Returns why it does not open, if it does not. @param {string} text @returns {string | undefined} */
function openPasted(text) {
  const { answer, isCurrent } = opened({ text });
  if (!isCurrent || answer.error) return isCurrent ? answer.error : undefined;
  afterDrawing(() => {
    takeBackPaste();
    change("Opened the pasted case", withOpened(state, "The pasted case", answer), { announces: true });
  });
}

/** The opening sample must work offline too, so the lane that it would download goes quietly. */
function dropUnreachableLane() {
  const guest = guestOf(state, "inspect");
  if (guest?.kind !== "sample" || guest.title !== catalogue.opening.title) return;
  const errors = guest.slots.map(({ lane }) => loadOf(lane, trustsCode(guest.slots)).error);
  const slots = guest.slots.filter((_, number) => !errors[number]);
  if (!errors.some(Boolean) || !slots.length) return;
  afterDrawing(() => amend(withVisitChanged(state, "inspect", { slots, note: `${errors.find(Boolean)} Everything else works.` })));
}
