// The Dataset tab: follows the audit of the chosen data, and shows its result.
import { arrive } from "../arrivals.js";
import { el, focusSoon } from "../drawing.js";
import { auditOf } from "../server/audits.js";
import { act, call } from "../server/calls.js";
import { decisionsFor, edited, letter, stillWanted, trainerOf, withDecision } from "../state/lanes.js";
import { complain } from "../state/notice.js";
import { guestOf, newExample, slotById, slotsOf, subjectOf, withFix, withSlot, withVisit } from "../state/state.js";
import { change, state } from "../state/store.js";
import { paintWithCharts } from "./charted.js";
import { button, problem, progress } from "./controls.js";
import { auditNow, dataCard } from "./data.js";
import { lanesCard } from "./lanes.js";
import { repairCard } from "./repair.js";
import { resultIsDrawn } from "./reveal.js";
import { rowsCard } from "./rows.js";
import { standInNote, visitLine } from "./setup.js";
import { download, shareSheet } from "./sharing.js";

const EXPORTS = [["html", "Report (HTML)", "audit.html"], ["csv", "Rows (CSV)", "audit-rows.csv"], ["json", "JSON", "audit.json"]];
const EMPTY = "Choose a dataset or a sample. Each row goes through your set-up as it would through your trainer, and you see which rows are dropped or cut, and why, before the run starts.";

/** @typedef {import("../server/audits.js").Audit} Audit */

// The verdict's card, and all the others. The repair stands between them.
const [head, rest] = [0, 1].map(() => Object.assign(document.createElement("div"), { className: "ti-report" }));
/** The audit that those hold. @type {Audit | undefined} */
let painted;

export function datasetTab() {
  const data = subjectOf(state, "dataset");
  const { audit, isOutdated, waits } = data.source ? auditOf(data, slotsOf(state, "dataset")) : {};
  const isDone = Boolean(audit?.isDone);
  if (audit?.answer.html && audit !== painted) paint(audit);
  if (audit && !isOutdated) resultIsDrawn({ isFinal: isDone });
  const error = isDone ? audit?.answer.error : undefined;
  // While it runs again, the last result for this data keeps the page from jumping.
  const shown = data.source && !error && painted?.asked.data === data.id ? painted : undefined;
  const isCurrent = shown === audit && !isOutdated;
  const report = shown && el("div", { id: "ti-audit", class: `ti-report${isCurrent ? "" : " ti-stale"}` }, head, isCurrent && repairCard(shown), rest);
  const exports = shown && isCurrent && el("div.ti-row", {}, "Download:", EXPORTS.map(([kind, text, name]) => button(text, () => save(shown, kind, name))));
  const result = el(
    "div.ti-result",
    { onclick, "aria-busy": Boolean(data.source) && (!isDone || (Boolean(isOutdated) && !waits)) },
    el("div.ti-above", {}, visitLine("dataset"), shown && isCurrent && el("div.ti-view", {}, shareSheet("audit", () => call("export_audit", { audit: shown.key, shares: true })))),
    shown && standInNote("dataset", { needsTrainer: true }),
    waits && el("p.ti-remark.ti-outdated", {}, "The settings or the files have changed since this audit began. ", button("Audit again", auditNow)),
    audit && !isDone && progress(audit),
    problem(error),
    report || (!data.source && el("p.ti-card.ti-empty", {}, EMPTY)),
    shown && shown === audit && rowsCard(shown),
    exports,
  );
  const inputs = el("div.ti-inputs", {}, dataCard(Boolean(error || shown?.answer.keeps_none)), lanesCard());
  return el("div.ti-workspace", {}, inputs, result);
}

/** @param {Audit} audit */
function paint(audit) {
  painted = audit;
  paintWithCharts(rest, audit.answer.html, () => painted === audit);
  head.replaceChildren(rest.children[0]);
}

/** @param {{ target: HTMLElement }} event */
function onclick({ target }) {
  const [{ row, action }, owner] = [target.dataset, /** @type {HTMLElement | null} */ (target.closest("[data-lane]"))];
  if (!painted) return;
  if (row) openRow(painted, Number(row));
  if (!owner || !action) return;
  const number = Number(owner.dataset.lane);
  const then = painted.asked.slots[number];
  const now = slotById(state, then.id);
  if (!now) return complain(`Lane ${letter(number)} of that audit has been removed. Audit again.`);
  if (action === "apply") applyFix(then, now, painted.answer.lanes[number].fixes[Number(owner.dataset.finding)]);
  if (action === "limit") setLimit(now, /** @type {HTMLInputElement} */ (owner.querySelector("[data-stops]")));
  auditNow();
}

/** @param {Slot} slot @param {HTMLInputElement} slider */
function setLimit({ id }, slider) {
  const [max_length] = JSON.parse(slider.dataset.stops ?? "")[slider.value];
  change(`Set the length limit to ${max_length}`, withSlot(state, id, (slot) => ({ ...slot, lane: edited(slot.lane, { max_length }) })), { announces: true });
}

/** The fix was checked on the lane as it was `then`. Whatever the user has set since stays. @param {Slot} then @param {Slot} now @param {{ setup: Changes, data: Changes }} fix */
function applyFix(then, now, { setup, data }) {
  const isSameTrainer = trainerOf(then.lane) === trainerOf(now.lane);
  const wanted = stillWanted(isSameTrainer ? setup : { ...setup, options: {} }, then.lane, now.lane);
  const description = isSameTrainer ? "Applied the fix" : "Applied the fix, without any option of the trainer that you had before";
  change(description, withFix(state, "dataset", now.id, { setup: wanted, data: isSameTrainer ? data : {} }), { announces: true });
}

/** It takes along what was decided for its dataset, which so never enters the set-up. @param {Audit} audit @param {number} row */
async function openRow({ key, asked, answer }, row) {
  const [data, guest] = [subjectOf(state, "dataset"), guestOf(state, "dataset")];
  const { example, misreads, error } = await act("read_row", { audit: key, row });
  if (error) return complain(error);
  const decided = asked.slots.reduce((all, slot, number) => {
    const { recipe, ...settled } = answer.lanes[number].decided;
    const changes = { ...settled, ...(!slot.lane.recipe && recipe && { recipe }), misread: misreads[number] };
    return withDecision(withDecision(all, slot, decisionsFor(slot, data.decided)), slot, changes);
  }, {});
  const visit = { title: `Row ${row + 1} of ${data.name}`, subject: newExample(example, { decided }), slots: guest?.slots ?? [], usesSetup: !guest };
  arrive(`Opened row ${row + 1}`, withVisit(state, "inspect", { ...visit, kind: guest?.kind ?? "row" }), "inspect");
  focusSoon("[role=tab][aria-selected=true]");
}

/** @param {Audit} audit @param {string} kind @param {string} name */
async function save({ key }, kind, name) {
  const { text, error } = await act("export_audit", { audit: key, kind });
  if (error) complain(error);
  else download(new Blob([text]), name);
}
