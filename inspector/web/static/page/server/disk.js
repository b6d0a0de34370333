// Notices that files on the server's disk have changed. A request holds their stamps, so it changes when they do.
import { redraw } from "../drawing.js";
import { catalogue } from "../state/catalogue.js";
import { BUILTIN, sourceOf } from "../state/lanes.js";
import { call } from "./calls.js";

/** @type {Map<string, { stamp?: string, round: number, isAsking: boolean }>} */
const known = new Map();
let round = 0;

/** The user may have been in an editor since. */
export function lookAgain() {
  round += 1;
  redraw();
}

/** Undefined until it is known. @param {"tokenizer" | "dataset" | "file"} kind @param {string} source */
function stampOf(kind, source) {
  const key = `${kind} ${source}`;
  const entry = known.get(key) ?? { round: -1, isAsking: false };
  known.set(key, entry);
  if (entry.round !== round && !entry.isAsking) {
    Object.assign(entry, { round, isAsking: true });
    call("stamp_files", { kind, source }).then(({ stamp }) => {
      Object.assign(entry, { stamp: stamp ?? entry.stamp ?? "", isAsking: false });
      redraw();
    });
  }
  return entry.stamp;
}

/** Of its tokenizer and of its serving file. @param {Lane} lane */
export function laneStamp(lane) {
  if (catalogue.is_public) return "";
  const mayChange = lane.tokenizer !== BUILTIN && !sourceOf(lane).place;
  const stamps = [mayChange ? stampOf("tokenizer", lane.tokenizer) : "", lane.serving ? stampOf("file", lane.serving.source) : ""];
  return stamps.includes(undefined) ? undefined : stamps.join();
}

/** @param {Data} data */
export const dataStamp = ({ source }) => (source?.path ? stampOf("dataset", source.path) : "");
