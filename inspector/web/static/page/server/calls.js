// Calls to the server.
import { redraw } from "../drawing.js";
import { session } from "../state/store.js";

const LOST = "The server does not answer. What you typed is kept in this page. Go on when the server is back.";
const RETRY_PAUSE = 2000;

/** @type {Record<string, (data: object) => Promise<Answer | undefined>>} */
let functions;
/** @type {(file: File) => Promise<{ path: string }>} */
export let sendFile;
/** It is never stored. */
export let hubToken = "";

/** @param {typeof functions} server @param {typeof sendFile} upload */
export function connect(server, upload) {
  functions = server;
  sendFile = upload;
}

/** @param {string} token */
export function setHubToken(token) {
  hubToken = token;
  redraw();
}

/** Never throws. @param {string} name @param {object} data @returns {Promise<Answer>} */
export async function call(name, data = {}) {
  const answer = await functions[name]({ ...data, visit: session.key, hub_token: hubToken }).catch(() => null);
  return answer && !answer.detail ? answer : { error: LOST, lost: true };
}

/** How many of the user's clicks are waiting for the server. */
export let acting = 0;

/** A call whose answer changes the state. @type {typeof call} */
export async function act(name, data) {
  acting += 1;
  redraw();
  const answer = await call(name, data);
  acting -= 1;
  redraw();
  return answer;
}

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export const retryPause = () => pause(RETRY_PAUSE);

/**
 * Makes a server function part of a view: the view says what it wants whenever it is drawn, and gets the last answer.
 * One call is in flight at a time, and the page is drawn again when it returns.
 * @template {object} Request
 * @param {string} name
 * @param {number} quiet How long a request must stay the same before it is sent.
 * @returns {(request: Request | null) => { answer: Answer, request: Request | null, isCurrent: boolean }}
 */
export function query(name, quiet = 0) {
  /** @type {{ key: string, request: Request | null }} */
  let wanted = { key: "", request: null };
  let last = { ...wanted, answer: /** @type {Answer} */ ({}) };
  let isRunning = false;

  async function run() {
    isRunning = true;
    while (wanted.request && (wanted.key !== last.key || last.answer.lost)) {
      const { key, request } = wanted;
      if (quiet) await pause(quiet);
      if (wanted.key !== key) continue;
      last = { key, request, answer: await call(name, request) };
      redraw();
      await (last.answer.lost ? retryPause() : null);
    }
    isRunning = false;
  }

  return (request) => {
    wanted = { key: JSON.stringify([request, hubToken]), request };
    if (!isRunning) run();
    return { answer: last.answer, request: last.request, isCurrent: wanted.key === last.key };
  };
}
