// A whole run's report, which stands in the Inspect tab until one of its rows or its measured steps are opened.
import { arrive } from "../arrivals.js";
import { el, focusSoon } from "../drawing.js";
import { withRunPart } from "../state/state.js";
import { state } from "../state/store.js";
import { paintWithCharts } from "./charted.js";
import { link, prose } from "./controls.js";
import { resultIsDrawn } from "./reveal.js";
import { visitLine } from "./setup.js";
import { shareCase, shareSheet } from "./sharing.js";

const report = Object.assign(document.createElement("div"), { id: "ti-run", className: "ti-report", onclick });
let painted = "";

/** @param {WholeRun} run @param {Parameters<typeof shareCase>[0]} shownCase */
export function wholeRun({ html, sheet, examples, gravest = "steps" }, shownCase) {
  if (html !== painted) paintWithCharts(report, html, () => painted === html);
  painted = html;
  resultIsDrawn({ isFinal: true });
  // A link or a picture holds one example.
  const share = sheet ? shareSheet("two-runs", async () => sheet) : examples[gravest] && shareCase(() => ({ ...shownCase(), example: examples[gravest] }));
  return el("div.ti-result", {}, el("div.ti-above", {}, visitLine("inspect"), el("div.ti-view", {}, share)), report);
}

/** Above a part of a run, whose own verdict says nothing of the other rows. */
export function wayBackToRun() {
  const { run, part } = state.visits.inspect ?? {};
  if (!run || !part) return null;
  const title = part === "steps" ? "the measured steps" : `row ${(Number(part) + 1).toLocaleString("en")}`;
  const back = link("‹ Back to the run", () => show(undefined, "Went back to the run"));
  return el("p.ti-remark.ti-whole-run", {}, back, ` Below: ${title}. The whole run: `, prose(run.verdict));
}

/** @param {string | undefined} part @param {string} description */
function show(part, description) {
  arrive(description, withRunPart(state, part), "inspect");
  focusSoon("[role=tab][aria-selected=true]");
}

/** @param {Event} event */
function onclick({ target }) {
  const part = target instanceof HTMLElement && target.dataset.row;
  if (part) show(part, "Opened a part of the run");
}
