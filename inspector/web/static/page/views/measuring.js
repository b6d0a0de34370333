// Tells how to measure a training run, hands out the probe, and opens what it saved.
import { bringFiles } from "../arrivals.js";
import { el, redraw } from "../drawing.js";
import { act } from "../server/calls.js";
import { complain } from "../state/notice.js";
import { button, chooseFiles, primary, remover } from "./controls.js";
import { download } from "./sharing.js";

const COMMAND = "inspector run --no-weights --save run.json -- python train.py";
const NOTEBOOK = 'import inspector_probe\nwith inspector_probe.measure("run.json"):\n    trainer.train()';

async function downloadProbe() {
  const { name, text, error } = await act("give_probe", {});
  if (error) complain(error);
  else download(new Blob([text]), name);
}

/** @param {string} title @param {string} code @param {Child} [control] */
const way = (title, code, control) => el("div", {}, el("p", {}, title), el("pre", { tabindex: 0 }, code), control);

let isOpen = false;

/** @param {boolean} is */
export function showMeasuring(is) {
  isOpen = is;
  redraw();
}

/** @param {File[]} files */
function openRuns(files) {
  showMeasuring(false);
  bringFiles(files);
}

export function measuring() {
  return isOpen && el(
    "section.ti-card.ti-measuring",
    { id: "ti-measuring" },
    el("header", {}, el("h2", {}, "Measure a training run"), remover("Close", () => showMeasuring(false))),
    el("p", {}, "See what any trainer really trains. The inspector watches the first step, stops before a weight changes, judges every row, and saves what it saw as ", el("code", {}, "run.json"), "."),
    way("Where the inspector is installed, put it before your training command:", COMMAND, el("small", {}, "With --no-weights a tiny model stands in for yours, so it needs no GPU.")),
    way("In a notebook, put the probe, one Python file, beside your code:", NOTEBOOK, button("Download the probe", downloadProbe)),
    el("div.ti-row", {}, primary("Open a saved run…", () => chooseFiles(openRuns)), el("small", {}, "It holds your tokenizer and some rows of your data, and no weights. Choose two to compare them.")),
  );
}
