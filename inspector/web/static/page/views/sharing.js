// The menu beside each answer that passes it on.
import { drawPicture } from "../../picture.js";
import { afterDrawing } from "../drawing.js";
import { call } from "../server/calls.js";
import { complain, say } from "../state/notice.js";
import { session, state } from "../state/store.js";
import { button, menu } from "./controls.js";

const NAME = "tokenization-report";
const DOWNLOAD_PAUSE = 60_000;
const LONG_LINK = 8000;
const LONGEST_ISSUE = 65536;
const OWN_MACHINE = /^(localhost|.*\.localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\])$/;
const ONLY_HERE = "Its address is this machine's, so it opens only here. Others can paste it into their own inspector, or you can send the PNG.";

/** @typedef {(handler: string) => Promise<Answer>} Exporter */

/** @param {Record<string, () => Promise<unknown>>} actions */
const shareMenu = (actions) => menu("Share", Object.entries(actions).map(([text, action]) => button(text, () => action().catch((error) => complain(error.message)))));

/** @param {Promise<Answer>} asked */
async function prepared(asked) {
  say("Preparing…", { stays: true });
  const answer = await asked;
  if (answer.error) throw new Error(answer.error);
  return answer;
}

/** @param {() => { pages: object, [field: string]: unknown }} shownCase */
export function shareCase(shownCase) {
  /** @type {Exporter} */
  function exported(handler) {
    const { pages, ...shown } = shownCase();
    return prepared(call(handler, { ...shown, run_verdict: state.visits.inspect?.run?.verdict, view: { ...session.view, pages } }));
  }
  return shareMenu({
    "Copy link": () => copyLink(exported("as_link")),
    "Copy as Markdown": () => copyMarkdown(exported("as_markdown").then(({ text }) => text)),
    "Save PNG": () => savePicture(exported("as_picture"), NAME, "Your example and your lanes are inside the file: drop it on this page to open them again."),
    "Copy image": () => copyImage(exported("as_picture")),
    "Save case": () => saveCase(exported("as_case")),
  });
}

/** Of a result that holds no case. @param {string} name @param {() => Promise<Answer>} sheet */
export const shareSheet = (name, sheet) =>
  shareMenu({
    "Copy as Markdown": () => copyMarkdown(prepared(sheet()).then(({ markdown }) => markdown)),
    "Save PNG": () => savePicture(prepared(sheet()), name, "It quotes your data as this page does."),
    "Copy image": () => copyImage(prepared(sheet())),
  });

/** @param {Blob} blob @param {string} name */
export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_PAUSE);
}

/** A message with a remark stays until it is closed. @param {string} text @param {(string | false)[]} remarks */
const confirm = (text, ...remarks) => say([text, ...remarks].filter(Boolean).join(" "), { stays: remarks.some(Boolean) });

/** @param {Answer} answer */
const absence = ({ absent = [] }) => absent.length > 0 && `Files cannot travel with it, so it will ask for ${absent.join(", ")}.`;

/** The content is a promise, since a browser allows copying only while the click is fresh. @param {string} type @param {Promise<string | Blob>} content */
async function copied(type, content) {
  try {
    const blob = content.then((data) => new Blob([data], { type }));
    blob.catch(() => {});
    await navigator.clipboard.write([new ClipboardItem({ [type]: blob })]);
    return true;
  } catch {
    await content;
    return false;
  }
}

/** @param {Promise<string>} text */
export async function copiedText(text) {
  if (await copied("text/plain", text)) return true;
  say("The browser does not allow copying here. Copy this by hand:", { toCopy: await text, stays: true });
  afterDrawing(() => document.querySelector("textarea[readonly]")?.closest("textarea")?.select());
  return false;
}

/** @param {Promise<Answer>} made */
async function copyLink(made) {
  const text = made.then(({ address, fragment }) => (address ?? location.origin + location.pathname) + fragment);
  if (!(await copiedText(text))) return;
  const link = await text;
  const length = link.length > LONG_LINK && `It has ${link.length.toLocaleString("en")} characters, and a chat app may cut it short.`;
  confirm("Link copied. It holds your example and your lanes.", OWN_MACHINE.test(new URL(link).hostname) && ONLY_HERE, absence(await made), length);
}

/** @param {Promise<string>} text */
async function copyMarkdown(text) {
  if (!(await copiedText(text))) return;
  confirm("Markdown copied.", (await text).length > LONGEST_ISSUE && "It is too long for a GitHub issue: attach the PNG instead.");
}

/** @param {Promise<Answer>} made */
async function copyImage(made) {
  if (await copied("image/png", made.then(drawPicture))) confirm(`Image copied.${(await made).chunk ? " Only the file from Save PNG can be opened here again." : ""}`);
  else complain("The browser does not allow copying here. Use Save PNG.");
}

/** @param {Promise<Answer>} made @param {string} name @param {string} remark */
async function savePicture(made, name, remark) {
  download(await drawPicture(await made), `${name}.png`);
  confirm(`Saved ${name}.png. ${remark}`, absence(await made));
}

/** @param {Promise<Answer>} made */
async function saveCase(made) {
  download(new Blob([(await made).text], { type: "application/json" }), "tokenization-case.json");
  confirm("Saved tokenization-case.json.", absence(await made));
}
