// The settings of a lane that need more room than one box.
import { el, redraw } from "../drawing.js";
import { changeSlot, readConfig, setFields, setServing, uploadServing } from "../lane_actions.js";
import { hubToken, setHubToken } from "../server/calls.js";
import { catalogue, recipeOf } from "../state/catalogue.js";
import { edited, newId } from "../state/lanes.js";
import { change, state } from "../state/store.js";
import { button, chooseFiles, entry, jsonBox, labelled, primary, problem, select, textarea } from "./controls.js";

const COMMAND = "llamafactory-cli train --stage rm --template qwen --cutoff_len 1024";
const TOKEN_HINT = "For gated or private models. It is not stored, and is in no link or report.";
/** @type {[string | undefined, string][]} */
const LOADERS = [
  [undefined, "AutoTokenizer"],
  ["files", "The files as written"],
];

/** By slot: a config that is typed and not yet used. @type {Map<string, { text: string, error?: string }>} */
const drafts = new Map();

/** @param {(text: string) => unknown} take */
const fromFile = (take) => button("From a file…", () => chooseFiles(async ([file]) => take(await file.text()), { multiple: false }));

/** @param {Slot} slot @param {string} group @param {Field} field */
function setting(slot, group, { name, hint, control, choices = [], default: usual }) {
  const value = slot.lane[group]?.[name];
  /** @param {unknown} chosen */
  const set = (chosen) => setFields(slot, name, { [group]: { [name]: chosen } });
  const hasDefault = usual !== null && usual !== undefined;
  const properties = { key: name, placeholder: hasDefault ? JSON.stringify(usual) : undefined };
  if (control === "text") return labelled(name, textarea(value ?? "", (typed) => set(typed || undefined), { ...properties, rows: 1 }), hint);
  if (control === "json") return labelled(name, jsonBox(value, set, properties), hint);
  /** @type {[unknown, string][]} */
  const all = [undefined, ...choices].map((choice) => [choice, choice === undefined ? `default${hasDefault ? ` (${usual})` : ""}` : String(choice)]);
  return labelled(name, select(all, value, set, { key: name, "aria-label": name }), hint);
}

/** @param {string} title @param {Child[]} controls */
const group = (title, ...controls) => el("fieldset", { key: title }, el("legend", {}, title), el("div.ti-settings", {}, controls));

/** @type {Record<"template" | "serving" | "config" | "more", (slot: Slot, load: import("../server/loads.js").Load) => Child>} */
export const PANELS = {
  template(slot, { template: shipped }) {
    /** @param {string} text */
    const set = (text) => setFields(slot, "the chat template", { template: text === (shipped ?? "") ? null : text });
    const restore = () => changeSlot(slot.id, "Went back to the tokenizer's template", () => ({ ...slot, lane: edited(slot.lane, { template: null }) }), { announces: true });
    const box = textarea(slot.lane.template ?? shipped ?? "", set, { rows: 10, dir: "ltr", placeholder: "This tokenizer has no chat template." });
    const variables = jsonBox(slot.lane.template_args, (template_args) => setFields(slot, "template_args", { template_args }), { placeholder: '{"enable_thinking": false}' });
    return [
      labelled("Jinja template", box),
      el("div.ti-row", {}, fromFile((text) => set(text.replaceAll("\r\n", "\n"))), button("Use the tokenizer's", restore, { disabled: slot.lane.template === undefined })),
      labelled("template_args", variables, "Further variables for the template."),
    ];
  },

  serving(slot, { served, server }) {
    const { serving, model } = slot.lane;
    /** @param {Partial<NonNullable<Lane["serving"]>>} changes */
    function name(changes) {
      const named = { source: "", ...serving, ...changes };
      setServing(slot, { serving: named.source ? named : undefined });
    }
    /** @param {string} text */
    const write = (text) => setFields(slot, "the serving template", { model: { serving_template: text && text !== served ? text : null } });
    const [label, placeholder] = catalogue.is_public ? ["GGUF on the Hub", "OWNER/REPO/model.gguf"] : ["Server or file", "http://localhost:11434, or a path"];
    const typed = serving?.source.startsWith("upload:") ? "" : (serving?.source ?? "");
    const fields = [
      labelled(label, entry(typed, (source) => name({ source: source.trim(), model: undefined }), { key: "source", placeholder }), !catalogue.is_public && "Ollama, llama.cpp or vLLM; a Modelfile, a GGUF or a Jinja file."),
      !catalogue.is_public && labelled("Model on that server", entry(serving?.model ?? "", (named) => name({ model: named.trim() }), { key: "model", disabled: !serving, placeholder: "if it has several" })),
      catalogue.model.filter((field) => field.name === "stop_token_ids").map((field) => setting(slot, "model", field)),
    ];
    const isEdited = Boolean(serving) && model?.serving_template !== undefined;
    return [
      group("Compare what you train on with what the served model gets", fields),
      el(
        "div.ti-row",
        {},
        button("Upload a Modelfile, GGUF or template…", () => chooseFiles((files) => uploadServing(slot, files), { multiple: false })),
        serving && button("Ask again", () => name({ attempt: newId() })),
        el("small", {}, isEdited ? "The text below is compared, in place of that source." : server && `Asking ${server}.`),
      ),
      labelled("Modelfile or Jinja template", textarea(model?.serving_template ?? served ?? "", write, { rows: 6, dir: "ltr" })),
    ];
  },

  config(slot) {
    const draft = drafts.get(slot.id) ?? { text: slot.config?.text ?? "" };
    /** @param {string} text */
    async function fill(text) {
      const { use, tell, error } = await readConfig(slot, text);
      if (use) drafts.delete(slot.id);
      else drafts.set(slot.id, { text, error });
      if (use) change("Took the settings from the config", use(state));
      tell?.();
      redraw();
    }
    /** @param {string} text */
    function type(text) {
      drafts.set(slot.id, { text });
      redraw();
    }
    return [
      labelled("Config or command", textarea(draft.text, type, { rows: 6, dir: "ltr", placeholder: COMMAND }), "Your trainer's YAML, or the command line that starts it. It replaces the trainer, its options and any earlier config. Nothing is run."),
      el("div.ti-row", {}, primary("Use this config", () => fill(draft.text)), fromFile(fill)),
      problem(draft.error),
      !drafts.has(slot.id) && slot.config && el("p.ti-quiet", { role: "status" }, slot.config.summary),
    ];
  },

  more(slot) {
    const recipe = recipeOf(slot.lane);
    const loader = select(LOADERS, slot.lane.loader === "files" ? "files" : undefined, (chosen) => setFields(slot, "the loader", { loader: chosen }), { "aria-label": "Loader" });
    return [
      group(`Options of ${slot.lane.recipe ?? "the generic recipes"}`, recipe?.options.map((field) => setting(slot, "options", field))),
      group("Changes to the tokenizer", catalogue.overrides.map((field) => setting(slot, "overrides", field))),
      group("The model", catalogue.model.filter((field) => !["serving_template", "stop_token_ids"].includes(field.name)).map((field) => setting(slot, "model", field))),
      group("Loading", labelled("Loader", loader), labelled("Hub token", entry(hubToken, (typed) => setHubToken(typed.trim()), { type: "password" }), TOKEN_HINT)),
    ];
  },
};
