// One lane's settings: the set-up's, in the bar above every tab, and any other lane's, in the card of lanes.
import { el, redraw } from "../drawing.js";
import { changeSlot, setFields, setRecipe, setServing, setTokenizer, uploadTokenizer } from "../lane_actions.js";
import { loadOf, retryFailedLoads } from "../server/loads.js";
import { catalogue, recipeOf, titleOf } from "../state/catalogue.js";
import { BUILTIN, edited, sourceOf, trustsCode } from "../state/lanes.js";
import { button, chooseFiles, entry, jsonBox, labelled, link, prose, remover, select } from "./controls.js";
import { PANELS } from "./lane_panels.js";

const LONGEST_VALUE = 40;
// Each of these has a control of its own in plain sight.
const IN_SIGHT = ["tokenizer", "recipe", "max_length", "template", "serving", "drawn", "model.serving_template", "model.server"];

/** @type {Map<string, keyof typeof PANELS | null>} */
const openPanels = new Map();

/** @param {string} id @param {keyof typeof PANELS | null} name */
export function openPanel(id, name) {
  openPanels.set(id, name);
  redraw();
}

/** @param {Slot} slot @param {Slot[]} slots Those that are shown with it. */
export function laneForm(slot, slots) {
  const [{ id, lane }, open] = [slot, openPanels.get(slot.id)];
  const load = loadOf(lane, trustsCode(slots));
  const recipe = lane.recipe ? recipeOf(lane) : undefined;
  const limit = jsonBox(lane.max_length, (max_length) => setFields(slot, "the length limit", { max_length }), {
    inputmode: "numeric",
    placeholder: recipe?.limit ?? "none",
    title: `The trainer's ${recipe?.limit_name ?? "max_length"}`,
  });
  /** @param {keyof typeof PANELS} name @param {string} label @param {string} text */
  const opener = (name, label, text) =>
    el(
      `div.ti-field.ti-opener.ti-${name}`,
      {},
      label && el("span", {}, label),
      button(text, () => openPanel(id, open === name ? null : name), { "aria-expanded": open === name, "aria-label": label ? `${label}: ${text}` : undefined }),
    );
  return el(
    "div.ti-lane-form",
    { key: id },
    el(
      "div.ti-lane-fields",
      {},
      sourceField(slot),
      { ...labelled("Trainer", trainerChoice(slot)), selector: "div.ti-field.ti-trainer" },
      labelled("Length limit", limit),
      opener("template", "Chat template", lane.template === undefined ? "The tokenizer's" : "Your own"),
      opener("serving", "Serving", servingKind(lane)),
      opener("config", "", "Config"),
      opener("more", "", "Settings"),
    ),
    loadLine(load),
    slot.config?.missingModel && el("p.ti-remark", {}, `The config's model ${slot.config.missingModel} is not here. Give its Hub id under Tokenizer, or upload its files.`),
    tags(slot),
    open && el("div.ti-panel", { key: open }, PANELS[open](slot, load)),
  );
}

/** @param {Lane} lane */
function servingKind({ serving, model }) {
  if (model?.serving_template !== undefined) return /^\s*FROM\s/im.test(model.serving_template) ? "A Modelfile" : "A template";
  return serving ? (/:\d|:\/\//.test(serving.source) && !serving.source.startsWith("upload:") ? "A server" : "A file") : model?.server ? "Saved answers" : "Not given";
}

/** @param {ReturnType<typeof loadOf>} load */
export function loadLine({ since, awaited, error }) {
  const seconds = since ? Math.floor((Date.now() - since) / 1000) : 0;
  if (error) return el("small.ti-failure", {}, prose(error), " ", link("Try again", retryFailedLoads));
  return Boolean(since) && el(seconds ? "small.ti-loading" : "small.ti-spoken", { "aria-busy": true }, `${awaited ?? "Loading…"} ${seconds} s`);
}

/** @param {Slot} slot */
function sourceField(slot) {
  const { greedy, place, name, isUpload, isAbsent } = sourceOf(slot.lane);
  const uploader = button(isUpload ? "Add files…" : "Upload…", () => chooseFiles((files) => uploadTokenizer(slot.id, files)));
  if (isUpload) {
    /** @param {string} typed */
    function rename(typed) {
      const tokenizer = greedy + place + (typed.replace(/[/\\"'\n]+/g, "-").trim() || "my-tokenizer");
      changeSlot(slot.id, "Renamed the tokenizer", () => ({ ...slot, lane: edited(slot.lane, { tokenizer, name: null }) }));
    }
    const dropper = remover("Use another tokenizer", () => setTokenizer(slot, BUILTIN));
    return el("div.ti-source", {}, labelled("Name of the uploaded tokenizer", entry(name, rename, { key: "name" })), uploader, dropper);
  }
  const isEmpty = isAbsent || slot.lane.tokenizer === BUILTIN;
  const placeholder = isAbsent ? `Where is ${name}?` : `builtin, or a Hub id${catalogue.is_public ? "" : " or a path"}`;
  const box = entry(isEmpty ? "" : slot.lane.tokenizer, (typed) => setTokenizer(slot, typed.trim() || BUILTIN), { list: `ti-${slot.id}`, placeholder, title: slot.lane.tokenizer });
  const suggestions = el("datalist", { id: `ti-${slot.id}` }, catalogue.suggestions.map((value) => el("option", { value })));
  return el("div.ti-source", {}, labelled("Tokenizer", box), uploader, suggestions);
}

/** @param {Slot} slot */
function trainerChoice(slot) {
  const known = slot.lane.recipe ? recipeOf(slot.lane) : undefined;
  /** @param {boolean} areTrainers @param {string} group @returns {[string, string, string][]} */
  const named = (areTrainers, group) => catalogue.recipes.filter(({ trainer }) => Boolean(trainer) === areTrainers).map((each) => [each.name, titleOf(each), group]);
  /** @type {[string | undefined, string, string?][]} */
  const choices = [[undefined, "None chosen"], ...named(true, "Trainers"), ...named(false, "Generic recipes")];
  if (slot.lane.recipe && !known) choices.splice(1, 0, [slot.lane.recipe, slot.lane.recipe]);
  return select(choices, known?.name ?? slot.lane.recipe, (recipe) => setRecipe(slot, recipe), { title: known?.summary, "aria-label": "Trainer" });
}

/** @param {string} name @param {unknown} value @param {() => void} remove */
export function tag(name, value, remove) {
  const written = value === undefined ? "" : JSON.stringify(value);
  const shown = written && ` = ${written.length > LONGEST_VALUE ? `${written.slice(0, LONGEST_VALUE)}…` : written}`;
  return el("li", { title: written.slice(0, 1000) || undefined }, el("span", {}, name + shown), remover(`Remove ${name}`, remove));
}

/** Every other setting, so that nothing bears on the result unseen. @param {Slot} slot */
function tags(slot) {
  const files = (slot.files ?? []).map((name, _, all) => tag(name, undefined, () => (all.length > 1 ? uploadTokenizer(slot.id, [], [name]) : setTokenizer(slot, BUILTIN))));
  const settings = Object.entries(slot.lane).flatMap(([field, value]) => {
    const isGroup = ["options", "overrides", "model"].includes(field);
    return Object.entries(isGroup ? value : { [field]: value })
      .filter(([name]) => !IN_SIGHT.includes(isGroup ? `${field}.${name}` : name))
      .map(([name, each]) => tag(name, each, () => setFields(slot, name, isGroup ? { [field]: { [name]: null } } : { [name]: null })));
  });
  const { serving, model } = slot.lane;
  const served = serving ? sourceOf({ tokenizer: serving.source }).name : model?.server?.name;
  if (served) files.push(tag(`serving: ${served}`, undefined, () => setServing(slot, {})));
  return files.length + settings.length > 0 && el("ul.ti-tags", { "aria-label": "Files and further settings" }, files, settings);
}
