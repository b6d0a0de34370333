// Gives each fix that is a file or code its Copy and Download, wherever the server's markup is put.
import { say } from "../state/notice.js";
import { copiedText, download } from "./sharing.js";

/** @param {HTMLElement} block */
function addButtons(block) {
  const [name, code] = [block.dataset.file ?? "", JSON.parse(block.dataset.code ?? "")];
  const named = block.querySelector("pre") ? "" : ` ${name}`;
  const actions = {
    Copy: async () => (await copiedText(Promise.resolve(code))) && say("Copied."),
    Download: () => download(new Blob([code]), name),
  };
  for (const [text, onclick] of Object.entries(actions)) {
    block.append(Object.assign(document.createElement("button"), { type: "button", textContent: text + named, onclick }));
  }
}

/** @param {Element} root */
export function offerCode(root) {
  const blocks = /** @type {HTMLCollectionOf<HTMLElement>} */ (root.getElementsByClassName("ti-code"));
  const addAll = () => [...blocks].filter((block) => !block.querySelector("button")).forEach(addButtons);
  new MutationObserver(addAll).observe(root, { childList: true, subtree: true });
}
