// What every tab shows: the header, the message, the start and the set-up.
import { isDragging, openSample } from "../arrivals.js";
import { el, focusSoon } from "../drawing.js";
import { acting } from "../server/calls.js";
import { lookAgain } from "../server/disk.js";
import { uploading } from "../server/uploads.js";
import { catalogue } from "../state/catalogue.js";
import { hush, notice } from "../state/notice.js";
import { done, redo, remember, session, undo, undone } from "../state/store.js";
import { button, menu, prose, remover } from "./controls.js";
import { datasetTab } from "./dataset.js";
import { inspectTab } from "./inspect.js";
import { measuring } from "./measuring.js";
import { setupBar } from "./setup.js";
import { start } from "./start.js";
import { tokenizerTab } from "./tokenizer.js";

/** @type {Record<Tab, { title: string, view: () => Child }>} */
const TABS = {
  inspect: { title: "Inspect", view: inspectTab },
  dataset: { title: "Dataset", view: datasetTab },
  tokenizer: { title: "Tokenizer", view: tokenizerTab },
};

export function frame() {
  const { tab } = session;
  const toolbar = el(
    "div.ti-toolbar",
    {},
    start(),
    samplesMenu(),
    done.length + undone.length > 0 && [historyButton("Undo", "↶", done, undo), historyButton("Redo", "↷", undone, redo)],
  );
  return [
    el("header.ti-top", {}, el("h1", {}, "Tokenization Inspector"), tabList(), toolbar),
    el("div.ti-messages", { role: "status" }, [...uploading].map(({ text }) => el("p.ti-toast.ti-loading", { "aria-busy": true }, text)), message()),
    measuring(),
    setupBar(),
    el("div", { key: tab, id: `ti-${tab}`, role: "tabpanel", "aria-busy": acting > 0, "aria-label": TABS[tab].title }, TABS[tab].view()),
    isDragging && el("div.ti-dragging", {}, el("p", {}, "Drop it anywhere")),
  ];
}

function tabList() {
  const names = /** @type {Tab[]} */ (Object.keys(TABS));
  /** @param {Tab} tab */
  function show(tab) {
    remember({ tab });
    lookAgain();
    focusSoon("[role=tab][aria-selected=true]");
  }
  /** @param {KeyboardEvent} event */
  function onkeydown({ key }) {
    const step = { ArrowRight: 1, ArrowLeft: names.length - 1 }[key];
    if (step) show(names[(names.indexOf(session.tab) + step) % names.length]);
  }
  const tabs = names.map((name) => button(TABS[name].title, () => show(name), { role: "tab", "aria-selected": name === session.tab }));
  return el("div.ti-tabs", { role: "tablist", onkeydown }, tabs);
}

/** @param {string} name @param {string} sign @param {typeof done} steps @param {() => void} go */
function historyButton(name, sign, steps, go) {
  const title = steps.length ? `${name}: ${steps.at(-1)?.description}` : `Nothing to ${name.toLowerCase()}`;
  return button(sign, go, { "aria-label": name, title, disabled: !steps.length });
}

function samplesMenu() {
  /** @param {Sample} sample */
  const item = (sample) =>
    button([sample.title, sample.downloads.length > 0 && el("small", {}, `downloads ${sample.downloads.join(", ")}`)], () => openSample(sample));
  return menu("Samples", Object.entries(catalogue.samples).map(([group, samples]) => [el("h2", {}, group), samples.map(item)]));
}

function message() {
  if (!notice) return null;
  const { text, actions = {}, isProblem, toCopy } = notice;
  return el(
    isProblem ? "div.ti-toast.ti-failure" : "div.ti-toast",
    {},
    el("p", {}, prose(text)),
    Object.entries(actions).map(([name, act]) => button(name, act)),
    remover("Close this message", hush),
    toCopy && el("textarea", { value: toCopy, readonly: true, "aria-label": "Text to copy" }),
  );
}
