// Starts the page: asks what the server offers, restores the state of before a reload, and draws.
import { keepFocus } from "../focus.js";
import { openLink, watchArrivals } from "./arrivals.js";
import { el, keepDrawn } from "./drawing.js";
import { call, connect, retryPause } from "./server/calls.js";
import { catalogue } from "./state/catalogue.js";
import { openingState } from "./state/state.js";
import { restore } from "./state/store.js";
import { offerCode } from "./views/code.js";
import { problem } from "./views/controls.js";
import { frame } from "./views/frame.js";

/** @param {HTMLElement} root @param {Parameters<typeof connect>} gradio */
export async function mount(root, ...gradio) {
  connect(...gradio);
  for (;;) {
    const answer = await call("start", { trusts_code: true });
    Object.assign(catalogue, answer);
    if (!answer.error) break;
    keepDrawn(root, () => el("div", {}, problem(answer.error)));
    await retryPause();
  }
  restore(openingState());
  await openLink({ isOnLoad: true });
  root.classList.toggle("ti-framed", window !== window.top);
  keepFocus(root);
  offerCode(root);
  watchArrivals();
  keepDrawn(root, frame);
}
