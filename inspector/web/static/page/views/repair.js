// Repairs the audited data, and shows what changed. The data itself is only read.
import { arrive, withDataset } from "../arrivals.js";
import { el, redraw } from "../drawing.js";
import { act, call, retryPause } from "../server/calls.js";
import { complain } from "../state/notice.js";
import { guestOf, subjectOf, withSubject, withVisitChanged } from "../state/state.js";
import { state } from "../state/store.js";
import { button, checkbox, primary, problem, progress } from "./controls.js";

const OFFER = "Get a copy of the data with each row's own checked fixes.";

/** @typedef {{ audit?: string, answer: Answer, isDone: boolean, isCancelled: boolean }} Repair */

const USUAL = { drops_unrepaired: false, as_lines: false };

let wanted = USUAL;
/** The id of the data for which that is wanted. */
let wantedFor = "";
/** @type {Repair | null} */
let repair = null;

/** @param {Partial<typeof wanted>} changes */
function want(changes) {
  [wanted, repair] = [{ ...wanted, ...changes }, null];
  redraw();
}

/** @param {string | undefined} audit */
async function begin(audit) {
  /** @type {Repair} */
  const own = (repair = { audit, answer: {}, isDone: false, isCancelled: false });
  own.answer = await act("begin_repair", { audit, ...wanted });
  own.isDone = Boolean(own.answer.error);
  while (repair === own && !own.isDone) {
    own.answer = await call("follow_repair", { audit, cancel: own.isCancelled });
    own.isDone = Boolean(own.answer.html || (own.answer.error && !own.answer.lost));
    redraw();
    if (own.answer.lost) await retryPause();
  }
}

/** The copy keeps the data's own names, so their mapping goes with it. @param {string | undefined} audit */
async function auditCopy(audit) {
  const [data, visit] = [subjectOf(state, "dataset"), state.visits.dataset];
  const { upload, files, is_tidied: isTidied, dataset_info: entry, error } = await act("keep_repaired", { audit });
  if (error) return complain(error);
  const brought = withDataset(state, files[0], { upload });
  const { id, name, source } = brought.own.dataset;
  const copy = { ...data, id, name, source, datasetInfo: entry ?? undefined, encoding: isTidied || wanted.as_lines ? "" : data.encoding };
  // A sample's copy is still the sample, and is judged in the same lanes.
  const next = visit && guestOf(state, "dataset") ? withVisitChanged(state, "dataset", { subject: copy }) : withSubject(brought, "dataset", copy);
  arrive("Chose the repaired copy", next, "dataset", true);
}

/** @param {import("../server/audits.js").Audit} audit */
export function repairCard({ key, answer: { has_faults: hasFaults, is_partial: isPartial } }) {
  const { id } = subjectOf(state, "dataset");
  if (id !== wantedFor) [wanted, wantedFor] = [USUAL, id];
  if (!hasFaults || isPartial) return null;
  const shown = repair?.audit === key ? repair : null;
  const { html, files = [], error } = shown?.isDone ? shown.answer : /** @type {Answer} */ ({});
  /** @param {{ name: string, address: string }} file */
  const download = ({ name, address }) => el("a", { href: new URL(address, document.baseURI).href, download: name }, name);
  const controls = el(
    "div.ti-card.ti-repair-offer",
    {},
    html ? el("p", {}, "Download: ", files.map(download)) : el("p", {}, OFFER),
    html ? button("Audit the copy", () => auditCopy(key)) : primary("Repair", () => begin(key), { disabled: Boolean(shown && !shown.isDone) }),
    checkbox("Leave out rows that cannot be repaired", wanted.drops_unrepaired, (drops_unrepaired) => want({ drops_unrepaired })),
    checkbox("Write JSON Lines", wanted.as_lines, (as_lines) => want({ as_lines })),
  );
  return el("div.ti-report", { id: "ti-repair" }, controls, shown && !shown.isDone && progress(shown), problem(error), html && el("div", { html }));
}
