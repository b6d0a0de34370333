// The one message that shows above every tab.
import { redraw } from "../drawing.js";

const READING_PAUSE = 8000;

/** @typedef {{ text: string, actions?: Record<string, () => void>, stays?: boolean, isProblem?: boolean, toCopy?: string }} Notice */

/** @type {Notice | null} */
export let notice = null;
let timer = 0;

/** @param {string} text @param {Omit<Notice, "text">} more */
export function say(text, more = {}) {
  hush();
  notice = { text, ...more };
  if (!more.stays && !more.isProblem) timer = setTimeout(hush, READING_PAUSE);
}

/** @param {string} text */
export const complain = (text) => say(text, { isProblem: true });

export function hush() {
  clearTimeout(timer);
  notice = null;
  redraw();
}
