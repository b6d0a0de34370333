// Loads each lane's tokenizer in a request of its own, so that a download holds up no other lane.
import { afterDrawing, redraw } from "../drawing.js";
import { BUILTIN } from "../state/lanes.js";
import { call, hubToken, pause, retryPause } from "./calls.js";
import { laneStamp } from "./disk.js";

// An override makes the server build a tokenizer, so it waits for a pause in typing.
const OVERRIDE_PAUSE = 500;
const TICK = 1000;

/** @typedef {{ since?: number, awaited?: string, template?: string | null, served?: string | null, server?: string | null, error?: string, isWanted?: boolean }} Load */

/** @type {Map<string, Load>} */
const loads = new Map();

/** @param {Lane} lane */
const loadedPart = ({ tokenizer, loader, overrides, serving }) => ({ tokenizer, loader, overrides, serving });

/** Starts it if need be. It has `since` while it runs. @param {Lane} lane @param {boolean} trustsCode @returns {Load} */
export function loadOf(lane, trustsCode) {
  if (lane.drawn) return {};
  const stamp = laneStamp(lane);
  if (stamp === undefined) return { since: Date.now() };
  const request = { lane: loadedPart(lane), trusts_code: trustsCode };
  const key = JSON.stringify([request, stamp, hubToken]);
  const load = loads.get(key) ?? { since: Date.now() };
  load.isWanted = true;
  if (!loads.has(key)) run(key, load, request);
  return load;
}

/** @param {string} key @param {Load} load @param {{ lane: ReturnType<typeof loadedPart> }} request */
async function run(key, load, request) {
  loads.set(key, load);
  if (request.lane.overrides && !(await pause(OVERRIDE_PAUSE).then(() => isStillWanted(load)))) return void loads.delete(key);
  const ticks = setInterval(redraw, TICK);
  let answer;
  // A server that is loading its model says so, and is asked again for as long as its lane is shown.
  while ((answer = await call("load_lane", request)).lost) {
    load.awaited = answer.error;
    await retryPause();
    if (!(await isStillWanted(load))) break;
  }
  clearInterval(ticks);
  if (answer.lost) loads.delete(key);
  else loads.set(key, answer);
  redraw();
}

/** Whether any view asks for it when the page is drawn. @param {Load} load */
async function isStillWanted(load) {
  load.isWanted = false;
  await new Promise((resolve) => {
    afterDrawing(() => resolve(null));
    redraw();
  });
  return load.isWanted;
}

export function retryFailedLoads() {
  for (const [key, { error }] of loads) if (error) loads.delete(key);
  redraw();
}

/** The lanes that cannot be shown yet, as the server takes them. @param {Lane[]} lanes @param {boolean} trustsCode */
export function waitingLanes(lanes, trustsCode) {
  const entries = lanes.flatMap((lane, number) => {
    const { since, error } = loadOf(lane, trustsCode);
    const isInstant = lane.tokenizer === BUILTIN && !lane.overrides && !lane.serving;
    return (since && !isInstant) || error ? [[number, error ?? null]] : [];
  });
  return /** @type {Record<number, string | null>} */ (Object.fromEntries(entries));
}
