// Starts the audit that the Dataset tab wants, and follows it. It runs on the server, so a reloaded page finds it again.
import { redraw } from "../drawing.js";
import { lanesFor, newId, same, trustsCode } from "../state/lanes.js";
import { remember, session } from "../state/store.js";
import { call, pause, retryPause } from "./calls.js";
import { dataStamp, laneStamp } from "./disk.js";

// An audit of so few rows is run again whenever a setting changes. A longer one waits to be asked.
const FEW_ROWS = 2000;
const TYPING_PAUSE = 400;

/** @typedef {{ asked: Asked, key?: string, answer: Answer, isDone: boolean, isCancelled: boolean }} Audit */

/** @type {Partial<Record<keyof Session["audits"], Audit>>} */
const followed = {};
/** @type {object | null} */
let pending = null;

/** @param {Data} data */
const placeOf = (data) => (data.source?.sample_file ? "sample" : "own");

/** As the server takes it. @param {Data} data */
export function dataRequest(data) {
  /** @type {Record<string, string[]>} */
  const roles = {};
  for (const [own, usual] of Object.entries(data.roles)) roles[usual] = [...(roles[usual] ?? []), own];
  const columns = Object.fromEntries(Object.entries(data.columns).map(([own, usual]) => [usual, own]));
  return { ...data.source, columns, roles, encoding: data.encoding };
}

/** Null until the files' stamps are known. @param {Data} data @param {Slot[]} slots */
function requestFor(data, slots) {
  const lanes = lanesFor(slots, data.decided);
  const stamps = [dataStamp(data), ...lanes.map(laneStamp)];
  if (stamps.includes(undefined)) return null;
  return { ...dataRequest(data), lanes, sample: data.sample, group_by: data.groupBy, dtype: data.dtype, dataset_info: data.datasetInfo, trusts_code: trustsCode(slots), stamps };
}

/** The next `auditOf` starts anew. @param {Data} data */
export function auditAgain(data) {
  delete followed[placeOf(data)];
  remember({ audits: { ...session.audits, [placeOf(data)]: undefined } });
}

/**
 * For a view. `isOutdated` says that the settings have changed since it started, and `waits` that it needs a click.
 * @param {Data} data @param {Slot[]} slots
 * @returns {{ audit?: Audit, isOutdated?: boolean, waits?: boolean }}
 */
export function auditOf(data, slots) {
  const place = placeOf(data);
  const request = requestFor(data, slots);
  let asked = session.audits[place];
  if (asked?.data !== data.id) {
    if (!request) return {};
    asked = { data: data.id, slots, request, attempt: newId() };
    remember({ audits: { ...session.audits, [place]: asked } });
  }
  let audit = followed[place];
  if (audit?.asked !== asked) {
    audit = followed[place] = { asked, answer: {}, isDone: false, isCancelled: false };
    follow(place, audit);
  }
  const isOutdated = !same(asked.request, request);
  const isQuick = audit.isDone && (Boolean(audit.answer.error) || (audit.answer.rows <= FEW_ROWS && !audit.answer.is_stopped));
  if (isOutdated && isQuick && request) soon(request, () => auditAgain(data));
  else pending = null;
  return { audit, isOutdated, waits: isOutdated && !isQuick };
}

/** @param {object} request @param {() => void} start */
async function soon(request, start) {
  if (same(pending, request)) return;
  pending = request;
  await pause(TYPING_PAUSE);
  if (pending === request) start();
}

/** @param {keyof Session["audits"]} place @param {Audit} audit */
async function follow(place, audit) {
  while (followed[place] === audit && !audit.isDone) {
    const { request, attempt } = audit.asked;
    const answer = await (audit.key ? call("follow_audit", { audit: audit.key, cancel: audit.isCancelled }) : call("begin_audit", { ...request, attempt }));
    Object.assign(audit, { answer, key: audit.key ?? answer.audit, isDone: Boolean(answer.html || (answer.error && !answer.lost)) });
    redraw();
    if (answer.lost) await retryPause();
  }
}
