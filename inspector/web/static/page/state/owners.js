// A setting belongs to the tokenizer that it was made for. When that changes it is put aside, and it returns with it.
import { catalogue } from "./catalogue.js";
import { edited, same, sourceOf, unsuitedOptions } from "./lanes.js";

/** @type {Record<string, string>} */
const OWNED = { template: "the chat template", template_args: "", overrides: "", model: "", serving: "the serving" };
/** @type {Record<string, string>} */
const TITLES = { ...OWNED, serving_template: "the serving", server: "the serving" };

/** @param {Record<string, any> | undefined} fields @param {(name: string, value: any) => unknown} keeps */
const only = (fields, keeps) => Object.fromEntries(Object.entries(fields ?? {}).filter((entry) => keeps(...entry)));

/** @param {Lane} lane @returns {Changes} */
export const ownedPart = (lane) =>
  edited(only(lane, (name) => name in OWNED), { options: only(lane.options, (name) => catalogue.tokenizer_options.includes(name)) });

/** @param {Changes} part */
export function namesIn(part) {
  const names = Object.entries(part).flatMap(([name, value]) => (["options", "overrides", "model"].includes(name) ? Object.keys(value) : name));
  return [...new Set(names.map((name) => TITLES[name] || name))];
}

/** Without each of these settings that still has that value. @param {Lane} lane @param {Changes} part */
export function without(lane, part) {
  /** @param {Changes} own @param {Changes} given */
  const removal = (own, given) => Object.fromEntries(Object.keys(only(given, (name, value) => same(own[name], value))).map((name) => [name, null]));
  const groups = ["options", "overrides", "model"].map((name) => [name, removal(lane[name] ?? {}, part[name] ?? {})]);
  return edited(lane, { ...removal(lane, part), ...Object.fromEntries(groups) });
}

/** @param {Lane} lane @param {Changes} part */
export function withPart(lane, part) {
  const whole = edited(lane, part);
  return edited(whole, { options: Object.fromEntries(unsuitedOptions(whole).map((name) => [name, null])) });
}

/** The LPE engine has the vocabulary, and so the settings, of its source. @param {string} tokenizer */
export const ownerOf = (tokenizer) => tokenizer.slice(sourceOf({ tokenizer }).greedy.length);

/** @param {Slot} slot @param {string} tokenizer @returns {Slot} */
export function underOwner(slot, tokenizer) {
  const [former, next, part] = [ownerOf(slot.lane.tokenizer), ownerOf(tokenizer), ownedPart(slot.lane)];
  if (former === next) return { ...slot, lane: { ...slot.lane, tokenizer } };
  const lane = withPart({ ...without(slot.lane, part), tokenizer }, slot.aside?.[next] ?? {});
  return { ...slot, lane, aside: { ...slot.aside, [former]: part } };
}
