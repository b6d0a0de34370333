// The card in which the data is chosen, and all that belongs to this data alone: its columns, roles, encoding and stage.
import { arrive, bringDataset, openSample, withDataset } from "../arrivals.js";
import { el } from "../drawing.js";
import { auditAgain, dataRequest } from "../server/audits.js";
import { act, query } from "../server/calls.js";
import { dataStamp, lookAgain } from "../server/disk.js";
import { catalogue, recipeOf } from "../state/catalogue.js";
import { decisionsFor, withDecision, withoutEmpty } from "../state/lanes.js";
import { complain, say } from "../state/notice.js";
import { newData, slotsOf, subjectOf, withOwn, withSubject } from "../state/state.js";
import { change, remember, session, state } from "../state/store.js";
import { button, card, chooseFiles, entry, fold, labelled, link, primary, select } from "./controls.js";
import { decisions } from "./lanes.js";
import { revealResult } from "./reveal.js";

const MESSAGE_KEYS = ["role", "content"];
const ROLES = ["system", "user", "assistant", "tool", "human", "gpt", "function_call", "observation"];
const ENCODINGS = ["cp1252", "cp1251", "gb18030", "big5", "shift_jis", "euc-kr", "utf-16-le"];
/** @type {[string | undefined, string][]} */
const DTYPES = [[undefined, "As the file shows"], ["uint16", "uint16"], ["uint32", "uint32"], ["int32", "int32"]];

const described = query("describe_data");

/** @param {string} what @param {Partial<Data>} changes */
const set = (what, changes) => change(`Changed ${what}`, withSubject(state, "dataset", changes));

export function auditNow() {
  lookAgain();
  auditAgain(subjectOf(state, "dataset"));
  revealResult();
}

async function deleteUploads() {
  const { error } = await act("forget_datasets", { uploads: session.datasetUploads });
  if (error) return complain(error);
  remember({ datasetUploads: [], audits: { ...session.audits, own: undefined } });
  change("Deleted the upload", withOwn(state, "dataset", newData()));
  say("Every dataset that you uploaded in this tab is deleted from the server.");
}

/** @param {string} typed */
function usePath(typed) {
  const path = typed.trim();
  if (path) arrive("Chose the dataset", withDataset(state, path, { path }), "dataset");
}

/** @param {boolean} hasFailed The audit may have failed, or kept no row, for lack of a mapping, so the controls for one are opened. */
export function dataCard(hasFailed) {
  const data = subjectOf(state, "dataset");
  const samples = catalogue.datasets.map((sample) => link(sample.title, () => openSample(sample)));
  const chosen = el(
    "div.ti-row.ti-chosen",
    {},
    el("strong", {}, data.name),
    primary("Audit", auditNow),
    data.source?.upload && link("Delete the upload", deleteUploads),
  );
  return card(
    "Data",
    { id: "ti-data" },
    null,
    el("div.ti-drop", {}, button("Upload a dataset…", () => chooseFiles(bringDataset)), el("small", {}, "Or drop it here: JSON, JSON Lines, CSV, TSV or Parquet, also gzipped, or a file of token ids. ", catalogue.dataset_limits)),
    !catalogue.is_public && labelled("Or a path", entry(data.source?.path ?? "", usePath, { key: "path", placeholder: "A file, folder, glob or Hub dataset" })),
    data.source ? chosen : data.datasetInfo !== undefined && el("p.ti-remark", {}, "dataset_info.json waits for its dataset."),
    data.source && settings(data, hasFailed),
    decisions("dataset"),
    el("div.ti-samples", {}, el("small", {}, "Samples"), samples),
  );
}

/** The names that the data's first rows use. @param {Data} data @returns {Record<"columns" | "fields" | "keys" | "roles" | "usual" | "offered", string[]>} */
function namesIn(data) {
  const { answer, request } = described({ ...dataRequest(data), id: data.id, stamp: dataStamp(data) });
  const names = /** @type {{ id?: string } | null} */ (request)?.id === data.id ? answer : {};
  return { columns: names.columns ?? [], fields: names.fields ?? [], keys: names.message_keys ?? [], roles: names.roles ?? [], usual: names.usual_columns ?? [], offered: names.offered_columns ?? [] };
}

/** @param {Data} data */
function hasUnknownColumns(data) {
  const { columns, usual } = namesIn(data);
  return columns.length > 0 && !columns.some((name) => usual.includes(data.columns[name] ?? name.trim().toLowerCase()));
}

/** @param {Data} data @param {boolean} hasFailed */
function settings(data, hasFailed) {
  const { columns, fields, keys, roles, usual, offered } = namesIn(data);
  const hasOwnNames = hasUnknownColumns(data) || roles.some((name) => !ROLES.includes(name));
  const otherRole = entry("", (typed) => typed.trim() && set("a role", { roles: { ...data.roles, [typed.trim()]: "assistant" } }), { key: Object.keys(data.roles).join(), placeholder: "As the data spells it" });
  const mappings = fold(
    "Columns and roles",
    mapping("Column", columns, offered, data, "columns"),
    keys.some((key) => ![...MESSAGE_KEYS, "from", "value"].includes(key)) && mapping("Message key", keys, MESSAGE_KEYS, data, "columns"),
    mapping("Role", [...new Set([...roles, ...Object.keys(data.roles)])], ROLES, data, "roles"),
    roles.length > 0 && labelled("Another role, not seen in the first rows", otherRole),
  );
  const info = data.datasetInfo === undefined
    ? button("Add dataset_info.json…", () => chooseFiles(async ([file]) => set("dataset_info.json", { datasetInfo: await file.text() }), { multiple: false }))
    : button("Remove dataset_info.json", () => set("dataset_info.json", { datasetInfo: undefined }));
  const reading = fold(
    "Encoding, stage and sampling",
    labelled("Encoding", entry(data.encoding, (typed) => set("the encoding", { encoding: typed.trim() }), { key: "encoding", list: "ti-encodings", placeholder: "UTF-8 or UTF-16" })),
    el("datalist", { id: "ti-encodings" }, ENCODINGS.map((value) => el("option", { value }))),
    /\.bin\b/i.test(data.name) && labelled("Type of the ids", select(DTYPES, data.dtype, (dtype) => set("the type of the ids", { dtype }), { key: "dtype", "aria-label": "Type of the ids" })),
    stage(data),
    labelled("Check only this many random rows", entry(String(data.sample ?? ""), (typed) => set("the number of rows", { sample: typed ? Number(typed) : undefined }), { key: "sample", type: "number", min: 1, placeholder: "all" })),
    el("div.ti-row", {}, info),
  );
  mappings.properties.open = hasOwnNames || (hasFailed && columns.length > 0) || Object.keys({ ...data.columns, ...data.roles }).length > 0;
  reading.properties.open = (hasFailed && !columns.length) || Boolean(data.encoding || data.dtype || data.sample || data.datasetInfo);
  const others = [...columns.filter((name) => !usual.includes(data.columns[name] ?? name.toLowerCase()) || name === "label"), ...fields];
  /** @type {[string | undefined, string][]} */
  const groups = [undefined, ...new Set([...others, ...(data.groupBy ? [data.groupBy] : [])])].map((name) => [name, name ?? "all rows together"]);
  const grouping = select(groups, data.groupBy, (groupBy) => set("the grouping", { groupBy }), { key: "group", "aria-label": "Count tokens by" });
  const hint = "Such as a language or a source. Add a lane to compare tokenizers.";
  return el("div", { key: data.id }, mappings, reading, groups.length > 1 && labelled("Count tokens by", grouping, hint));
}

/** One dropdown for each of the data's own names. @param {string} noun @param {string[]} own @param {string[]} usual @param {Data} data @param {"columns" | "roles"} key */
function mapping(noun, own, usual, data, key) {
  const rows = own.map((name) => {
    /** @type {[string | undefined, string][]} */
    const choices = [undefined, ...usual.filter((each) => each !== name)].map((each) => [each, each ? `read as ${each}` : "as it is"]);
    /** @param {string | undefined} chosen */
    function choose(chosen) {
      // Many roles may be the assistant's, but only one column can be the prompt.
      const others = Object.entries(data[key]).filter(([, each]) => key === "roles" || each !== chosen);
      set(`the ${noun.toLowerCase()} ${name}`, { [key]: withoutEmpty({ ...Object.fromEntries(others), [name]: chosen }) });
    }
    const current = Object.hasOwn(data[key], name) ? data[key][name] : undefined;
    return el("label", { key: name }, el("code", {}, name), select(choices, current, choose, { "aria-label": `${noun} ${name}` }));
  });
  return own.length > 0 && el("div.ti-mapping", { key: noun }, el("small", {}, `${noun}s`), rows);
}

/** @param {Data} data */
function stage(data) {
  const slots = slotsOf(state, "dataset");
  /** @param {Slot} slot */
  const stagesOf = (slot) => recipeOf(slot.lane)?.options.find(({ name }) => name === "stage")?.choices ?? [];
  const own = slots[0].lane.options?.stage;
  /** @type {[unknown, string][]} */
  const choices = [undefined, ...stagesOf(slots[0])].map((each) => [each, String(each ?? (own ? `As in the set-up (${own})` : "As the rows suggest"))]);
  /** @param {unknown} chosen */
  function choose(chosen) {
    const decided = slots.reduce((all, slot) => withDecision(all, slot, { options: { stage: stagesOf(slot).includes(chosen) ? chosen : undefined } }), data.decided);
    set("the stage", { decided });
  }
  return choices.length > 1 && labelled("Stage", select(choices, decisionsFor(slots[0], data.decided).options?.stage, choose, { key: "stage", "aria-label": "Stage" }));
}
