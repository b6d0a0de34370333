// The buttons that pass the case on.
import { drawPicture } from "../../picture.js";
import { bringFiles } from "../arrivals.js";
import { afterDrawing } from "../drawing.js";
import { call } from "../server/calls.js";
import { complain, say } from "../state/notice.js";
import { session, state } from "../state/store.js";
import { button, chooseFiles, menu } from "./controls.js";
import { shownCase } from "./inspect.js";

const NAME = "tokenization-report";
const DOWNLOAD_PAUSE = 60_000;
const LONG_LINK = 8000;
const LONGEST_ISSUE = 65536;
const OWN_MACHINE = /^(localhost|.*\.localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\])$/;
const ONLY_HERE = "Its address is this machine's, so it opens only here. Others can paste it into their own inspector, or you can send the PNG.";

export function sharingControls() {
  const { run, part } = state.visits.inspect ?? {};
  if (run?.picture) return comparisonControls(run.picture);
  // A link or a picture holds one example, and a whole run is none.
  const hint = run && !part && "First open one of the run's rows, or its measured steps.";
  const disabled = Boolean(hint) || !shownCase().example.trim();
  /** @param {string} text @param {() => Promise<void>} action @param {string} [title] */
  const control = (text, action, title) => button(text, () => action().catch((error) => complain(error.message)), { disabled, title: hint || title });
  return [
    control("Copy link", copyLink),
    control("Copy as Markdown", copyMarkdown),
    control("Save PNG", savePicture, "Drop the saved picture on this page to open the same example and lanes again."),
    menu("More", control("Copy image", copyImage), control("Save case", saveCase), button("Open a case or PNG…", () => chooseFiles(bringFiles, { multiple: false }))),
  ];
}

/** @param {NonNullable<WholeRun["picture"]>} picture */
function comparisonControls(picture) {
  async function save() {
    download(await drawPicture(picture), "two-runs.png");
    confirm("Saved two-runs.png. It shows the rows and the lines of code that you see here.");
  }
  async function copy() {
    if (await copied("image/png", drawPicture(picture))) confirm("Image copied.");
    else complain("The browser does not allow copying here. Use Save PNG.");
  }
  return Object.entries({ "Save PNG": save, "Copy image": copy }).map(([text, action]) => button(text, () => action().catch((error) => complain(error.message))));
}

/** @param {Blob} blob @param {string} name */
export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_PAUSE);
}

/** A message with a remark stays until it is closed. @param {string} text @param {(string | false)[]} remarks */
const confirm = (text, ...remarks) => say([text, ...remarks].filter(Boolean).join(" "), { stays: remarks.some(Boolean) });

/** @param {string} name */
async function exported(name) {
  say("Preparing…", { stays: true });
  const { pages, ...shown } = shownCase();
  const answer = await call(name, { ...shown, run_verdict: state.visits.inspect?.run?.verdict, view: { ...session.view, pages } });
  if (answer.error) throw new Error(answer.error);
  return answer;
}

/** @param {Answer} answer */
const absence = ({ absent }) => absent.length > 0 && `Files cannot travel with it, so it will ask for ${absent.join(", ")}.`;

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
async function copiedText(text) {
  if (await copied("text/plain", text)) return true;
  say("The browser does not allow copying here. Copy this by hand:", { toCopy: await text, stays: true });
  afterDrawing(() => document.querySelector("textarea[readonly]")?.closest("textarea")?.select());
  return false;
}

async function copyLink() {
  const made = exported("as_link");
  const text = made.then(({ address, fragment }) => (address ?? location.origin + location.pathname) + fragment);
  if (!(await copiedText(text))) return;
  const link = await text;
  const length = link.length > LONG_LINK && `It has ${link.length.toLocaleString("en")} characters, and a chat app may cut it short.`;
  confirm("Link copied. It holds your example and your lanes.", OWN_MACHINE.test(new URL(link).hostname) && ONLY_HERE, absence(await made), length);
}

async function copyMarkdown() {
  const text = exported("as_markdown").then((answer) => answer.text);
  if (!(await copiedText(text))) return;
  confirm("Markdown copied.", (await text).length > LONGEST_ISSUE && "It is too long for a GitHub issue: shorten the example, or attach the PNG.");
}

async function copyImage() {
  if (await copied("image/png", exported("as_picture").then(drawPicture))) confirm("Image copied. Only the file from Save PNG can be opened here again.");
  else complain("The browser does not allow copying here. Use Save PNG.");
}

async function savePicture() {
  const answer = await exported("as_picture");
  download(await drawPicture(answer), `${NAME}.png`);
  confirm(`Saved ${NAME}.png. Your example and your lanes are inside the file: drop it on this page to open them again.`, absence(answer));
}

async function saveCase() {
  const answer = await exported("as_case");
  download(new Blob([answer.text], { type: "application/json" }), "tokenization-case.json");
  confirm("Saved tokenization-case.json.", absence(answer));
}
