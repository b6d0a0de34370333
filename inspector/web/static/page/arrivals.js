// Whatever the user brings, by a drop, a paste, a chosen file or a link, goes to its place in the state and to its tab.
import { redraw } from "./drawing.js";
import { examine, offerOnlyNew, readConfig, tellWhatIsAside, uploadFields, withServing, withTokenizer } from "./lane_actions.js";
import { act } from "./server/calls.js";
import { lookAgain } from "./server/disk.js";
import { upload } from "./server/uploads.js";
import { catalogue } from "./state/catalogue.js";
import { BUILTIN, edited, sourceOf } from "./state/lanes.js";
import { complain, say } from "./state/notice.js";
import { guestOf, newData, newExample, showsOwn, slotById, underSetup, withCase, withOwn, withRunPart, withSample, withSlot } from "./state/state.js";
import { change, redo, remember, session, state, undo } from "./state/store.js";
import { revealResult } from "./views/reveal.js";

/** @type {Record<string, [handler: string, title: string]>} */
const LINKS = { "#case": ["open_case", "The link"], "#run": ["open_measured_run", "Your command"] };
const TEMPLATE_FOLDER = "additional_chat_templates";
const TEXT_BOXES = "textarea, input:not([type=checkbox], [type=range], [type=file])";

export let isDragging = false;
let latestDataset = 0;

/** @param {string} description @param {State} next @param {Tab} tab @param {boolean} announces */
export function arrive(description, next, tab, announces = false) {
  change(description, next, { tab, announces });
  revealResult();
}

/** @param {Sample} sample */
export const openSample = (sample) => arrive(`Opened the sample “${sample.title}”`, withSample(state, sample), sample.dataset ? "dataset" : "inspect");

/** Only a `dataset_info.json` that came ahead of its data is kept for it. @param {State} current @param {string} name @param {Data["source"]} source */
export function withDataset(current, name, source) {
  const { source: earlier, datasetInfo } = current.own.dataset;
  if (source?.upload) remember({ datasetUploads: [...session.datasetUploads, source.upload] });
  return withOwn(current, "dataset", { ...newData(name, source), datasetInfo: earlier ? undefined : datasetInfo });
}

/** @param {Answer} kept */
const nameOfFiles = ({ files }) => (files.length > 1 ? `${files[0]} and ${files.length - 1} more` : files[0]);

/** For files that the user has called a dataset. @param {File[]} files */
export async function bringDataset(files) {
  const [mine, info] = [++latestDataset, files.find(({ name }) => name === "dataset_info.json")];
  const datasetInfo = await info?.text();
  /** @param {State} next */
  const finish = (next) => arrive("Chose the dataset", datasetInfo === undefined ? next : withDatasetInfo(next, datasetInfo), "dataset");
  if (info && files.length === 1) return finish(state);
  await upload("keep_dataset", files.filter((file) => file !== info), () => ({}), (answer) => {
    if (answer.error) return complain(answer.error);
    const next = withDataset(state, nameOfFiles(answer), { upload: answer.upload });
    if (mine === latestDataset) finish(next);
  });
}

/** @param {State} current @param {string} datasetInfo */
const withDatasetInfo = (current, datasetInfo) => withOwn(current, "dataset", { ...current.own.dataset, datasetInfo });

/** A case that waits for a tokenizer's files takes them. Otherwise they are the set-up's. */
const slotForTokenizer = () => guestOf(state, session.tab)?.slots.find(({ lane }) => isWaiting(lane)) ?? state.setup[0];

/** @param {Lane} lane */
const isWaiting = (lane) => sourceOf(lane).isAbsent && !lane.drawn;

/** What is dropped on the built-in tokenizer is meant for the user's, which is still to come. @param {Slot} slot @returns {Slot} */
const awaiting = (slot) => ({ ...slot, awaitsTokenizer: slot.awaitsTokenizer || slot.lane.tokenizer === BUILTIN });

/** @param {File[]} files @param {string} folder_name */
export function bringFiles(files, folder_name = "") {
  return upload("take_files", files, () => ({ ...uploadFields(slotForTokenizer().id), folder_name }), take);
}

/** @param {string} text */
export async function bringText(text) {
  const { kind, error } = await act("sort_text", { text });
  if (error) return complain(error);
  if (kind === "dataset") return bringDataset([new File([text], "pasted.json")]);
  if (kind === "run") return bringFiles([new File([text], "run.json")]);
  await take({ texts: { [kind]: { name: `the pasted ${kind}`, text } }, left_out: [] });
}

/** All that came together is one step of Undo. @param {Answer} answer */
async function take({ error, tokenizer, dataset, run, texts, left_out: leftOut }) {
  if (error) return complain(error);
  const config = texts.config && (await readConfig(state.setup[0], texts.config.text));
  const opened = texts.case && (await act("open_case", { text: texts.case.text }));
  const problems = [config?.error, opened?.error].filter(Boolean);
  const [setup, forTokenizer] = [state.setup[0].id, slotForTokenizer().id];
  let [next, tab] = [state, session.tab];
  const taken = [];
  const waiting = run && guestOf(state, "inspect")?.slots.find(({ lane }) => isWaiting(lane) && sourceOf(lane).name === run.name);
  if (run) {
    // A link that carries no tokens keeps its own lanes and example, and needs the run's tokenizer.
    [next, tab] = [waiting ? withTokenizer(next, waiting.id, run) : withOpened(next, run.name, run), "inspect"];
    taken.push(run.name);
  }
  // Only the run's own lane can compare it with a template or a Modelfile.
  const guest = guestOf(next, tab);
  const [forTemplates, whose] = guest?.kind === "run" ? [guest.slots[0].id, "the run's"] : [setup, "your"];
  if (guest?.run && !guest.part && (texts.template || texts.modelfile)) next = withRunPart(next, "steps");
  if (config?.use) {
    next = config.use(next);
    taken.push(`${texts.config.name} as your set-up`);
  }
  const before = slotById(next, forTokenizer);
  if (tokenizer) {
    next = withTokenizer(next, forTokenizer, { ...tokenizer, isSame: Boolean(config?.use) || tokenizer.earlier.length > 0 });
    if (forTokenizer === setup && !showsOwn(next, tab)) tab = "tokenizer";
    taken.push(`${nameOfFiles(tokenizer)} as ${forTokenizer === setup ? "your" : "the case's"} tokenizer`);
  }
  if (texts.template) {
    next = underSetup(withSlot(next, forTemplates, (slot) => awaiting({ ...slot, lane: edited(slot.lane, { template: texts.template.text }) })), tab);
    taken.push(`${texts.template.name} as ${whose} chat template`);
  }
  if (texts.modelfile) {
    next = underSetup(withSlot(next, forTemplates, (slot) => awaiting(withServing(slot, { template: texts.modelfile.text }))), tab);
    taken.push(`${texts.modelfile.name} as ${whose} serving`);
  }
  if (texts.example) {
    [next, tab] = [withOwn(next, "inspect", newExample(texts.example.text)), "inspect"];
    taken.push(`${texts.example.name} as your example`);
  }
  if (dataset) {
    latestDataset += 1;
    [next, tab] = [withDataset(next, nameOfFiles(dataset), { upload: dataset.upload }), "dataset"];
    taken.push(`${nameOfFiles(dataset)} as your dataset`);
  }
  if (texts.dataset_info) {
    [next, tab] = [withDatasetInfo(next, texts.dataset_info.text), "dataset"];
    taken.push("dataset_info.json for your dataset");
  }
  if (opened && !opened.error) {
    [next, tab] = [withOpened(next, texts.case.name, opened), "inspect"];
    taken.push(texts.case.name);
  }
  if (taken.length) arrive(`Opened ${taken.join(", ")}`, next, tab, true);
  if (tokenizer && forTokenizer === setup) examine(setup);
  config?.tell?.();
  if (tokenizer) tellWhatIsAside(before);
  if (leftOut.length) say(`Opened ${taken.join(", ")}. Left out: ${leftOut.join(", ")}.`, { actions: { Undo: undo }, stays: true });
  if (tokenizer) offerOnlyNew(forTokenizer, tokenizer);
  if (problems.length) complain(problems.join(" "));
}

/** @param {State} current @param {string} title @param {Answer} opened */
export function withOpened(current, title, { example, lanes, view: { pages, ...view }, lanes_left_out: leftOut, is_run: isRun, whole }) {
  const subject = newExample(example);
  const note = leftOut ? `This server shows ${catalogue.most_lanes} lanes at most, so the last ${leftOut > 1 ? `${leftOut} of the case are` : "one of the case is"} left out.` : "";
  remember({ view, paging: { example: subject.id, pages } });
  return withCase(current, subject, lanes, { kind: isRun ? "run" : "case", title, note, run: whole ?? undefined });
}

/** @param {{ isOnLoad?: boolean }} when */
export async function openLink({ isOnLoad } = {}) {
  const link = location.hash;
  const [handler, title] = LINKS[link.split("=")[0]] ?? [];
  if (!handler) return;
  // The address would open the case anew at each reload, over the user's edits. A Space passes it in again whatever we do.
  history.replaceState(history.state, "", location.pathname + location.search);
  const mark = `${link.length} ${link.slice(-40)}`;
  if (isOnLoad && window !== window.top && mark === session.link) return;
  const opened = await act(handler, { link });
  if (opened.error) return complain(opened.error);
  remember({ link: mark });
  arrive("Opened the link", withOpened(state, title, opened), "inspect");
}

/** @param {FileSystemDirectoryEntry} folder @param {string} prefix @returns {Promise<File[]>} */
async function filesIn(folder, prefix = "") {
  const [reader, files] = [folder.createReader(), /** @type {File[]} */ ([])];
  for (;;) {
    const entries = await /** @type {Promise<FileSystemEntry[]>} */ (new Promise((...settle) => reader.readEntries(...settle)));
    if (!entries.length) return files;
    for (const entry of entries.filter(({ name }) => !name.startsWith("."))) {
      if (entry.name === TEMPLATE_FOLDER && !prefix) files.push(...(await filesIn(/** @type {FileSystemDirectoryEntry} */ (entry), `${TEMPLATE_FOLDER}/`)));
      if (!entry.isFile) continue;
      const file = await /** @type {Promise<File>} */ (new Promise((...settle) => /** @type {FileSystemFileEntry} */ (entry).file(...settle)));
      files.push(new File([file], prefix + file.name));
    }
  }
}

/** @param {DataTransfer} dropped */
async function bringDropped({ items, files }) {
  const folders = [...items].map((item) => item.webkitGetAsEntry()).filter((entry) => entry?.isDirectory);
  if (!folders.length) return bringFiles([...files]);
  if (files.length > 1) return complain("Drop one folder at a time.");
  const folder = /** @type {FileSystemDirectoryEntry} */ (folders[0]);
  const inside = await filesIn(folder);
  return inside.length ? bringFiles(inside, folder.name) : complain(`${folder.name} has no file of its own. Drop a folder inside it.`);
}

/** @param {Event} event */
const isInTextBox = ({ target }) => target instanceof Element && target.matches(TEXT_BOXES);

export function watchArrivals() {
  /** @param {boolean} is */
  function setDragging(is) {
    if (is !== isDragging) redraw();
    isDragging = is;
  }
  addEventListener("hashchange", () => openLink());
  addEventListener("focus", lookAgain);
  document.addEventListener("visibilitychange", lookAgain);
  document.addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    setDragging(true);
  });
  document.addEventListener("dragleave", ({ relatedTarget }) => relatedTarget || setDragging(false));
  document.addEventListener("drop", (event) => {
    setDragging(false);
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    bringDropped(event.dataTransfer);
  });
  document.addEventListener("paste", (event) => {
    const [files, text] = [[...(event.clipboardData?.files ?? [])], event.clipboardData?.getData("text/plain")];
    if (isInTextBox(event)) return;
    if (files.length) bringFiles(files);
    else if (text?.trim()) bringText(text);
  });
  // A text box has an undo of its own.
  document.addEventListener("keydown", (event) => {
    const key = event.key?.toLowerCase();
    if (!(event.ctrlKey || event.metaKey) || !["z", "y"].includes(key) || isInTextBox(event)) return;
    event.preventDefault();
    (key === "y" || event.shiftKey ? redo : undo)();
  });
}
