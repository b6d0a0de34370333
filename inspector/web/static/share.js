// The buttons that pass a case on, and the ways in which one comes back: a link, a chosen file or a dropped one.
import { button, h, menu } from "./dom.js";
import { caseText, drawPicture } from "./picture.js";
import { call } from "./requests.js";
import { replace, store } from "./store.js";

const LINK_MARK = "#case=";
const NAME = "tokenization-report";
const MESSAGE_PAUSE = 8000;
const LONG_LINK = 8000;
const LONGEST_ISSUE = 65536;
const NO_CASE = "This PNG carries no case: a screenshot has none, and clipboards and image editors remove it. Ask for the file that Save PNG wrote.";

// `view` has get() and set(), for how the report is shown.
export function sharing({ server }, view, root) {
  const message = h("div.ti-toast", { role: "status" });
  const picker = h("input", { type: "file", accept: ".json,.png", hidden: true });
  let timer;

  function say(text, ...controls) {
    clearTimeout(timer);
    message.replaceChildren(h("p", {}, text), ...controls, button("×", hush, { className: "ti-icon", "aria-label": "Close this message" }));
  }
  const hush = () => message.replaceChildren();

  // A message with a remark stays until it is closed.
  function confirm(text, ...remarks) {
    say([text, ...remarks].filter(Boolean).join(" "));
    if (!remarks.some(Boolean)) timer = setTimeout(hush, MESSAGE_PAUSE);
  }

  const reporting = (action) => (...given) => action(...given).catch((error) => say(error.message));

  async function answerOf(serverFunction, data) {
    const answer = await call(serverFunction, data);
    if (answer.error) throw new Error(answer.error);
    return answer;
  }

  function exported(serverFunction) {
    say("Preparing…");
    return answerOf(serverFunction, { example: store.example, lanes: store.lanes, view: view.get() });
  }

  const absence = ({ absent }) => absent.length > 0 && `Files cannot travel with it, so it will ask for ${absent.join(", ")}.`;

  // The content is a promise, since a browser allows copying only while the click is fresh.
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

  async function copyText(text, ...confirmation) {
    if (await copied("text/plain", text)) return confirm(...confirmation.map((part) => part()));
    const box = h("textarea", { value: await text, readOnly: true, "aria-label": "Text to copy" });
    say("The browser does not allow copying here. Copy this by hand:", box);
    box.select();
  }

  function copyLink() {
    let made, link;
    const text = exported(server.as_link).then((answer) => {
      made = answer;
      return (link = (answer.address ?? location.origin + location.pathname) + answer.fragment);
    });
    const length = () => link.length > LONG_LINK && `It has ${link.length.toLocaleString("en")} characters, and a chat app may cut it short.`;
    return copyText(text, () => "Link copied. It holds the whole case, your example included.", () => absence(made), length);
  }

  function copyMarkdown() {
    let written;
    const text = exported(server.as_markdown).then((answer) => (written = answer.text));
    const length = () => written.length > LONGEST_ISSUE && "It is too long for a GitHub issue: shorten the example, or attach the PNG.";
    return copyText(text, () => "Markdown copied.", length);
  }

  async function copyImage() {
    const isCopied = await copied("image/png", exported(server.as_picture).then(drawPicture));
    if (!isCopied) return say("The browser does not allow copying here. Use Save PNG.");
    confirm("Image copied. A clipboard keeps only the pixels; the file from Save PNG carries the case too.");
  }

  async function savePicture() {
    const answer = await exported(server.as_picture);
    download(await drawPicture(answer), `${NAME}.png`);
    confirm(`Saved ${NAME}.png. It carries the whole case, your example included.`, absence(answer));
  }

  async function saveCase() {
    const answer = await exported(server.as_case);
    download(new Blob([answer.text], { type: "application/json" }), "tokenization-case.json");
    confirm("Saved tokenization-case.json.", absence(answer));
  }

  async function open(source, description) {
    const opened = await answerOf(server.open_case, source);
    // Whoever made the case chose its repos, and the user's trust was not given to those.
    store.withholdsCode ||= opened.may_run_code;
    const lanes = opened.lanes.length ? opened.lanes : store.lanes.length ? store.lanes : [{ tokenizer: "builtin" }];
    replace({ example: opened.example, lanes }, store.lanes.length > 0 && description);
    view.set(opened.view);
    hush();
    const asking = opened.absent.length > 0 && `This case needs ${opened.absent.join(", ")}. Edit the lane to upload or name it.`;
    const allow = button("Allow repo code again", () => {
      replace({ withholdsCode: false });
      hush();
    });
    if (store.withholdsCode) say(`${asking || ""} No repo's code runs for an opened case. Check its lanes first.`, allow);
    else if (asking) say(asking);
    return true;
  }

  const openFile = reporting(async (file) => {
    const text = await caseText(file);
    if (text === null) throw new Error(NO_CASE);
    await open({ text }, `Opened ${file.name}`);
  });

  // Resolves to true if the address held a case, and it opened.
  const openLink = reporting(async () => location.hash.startsWith(LINK_MARK) && open({ link: location.hash }, "Opened the link"));

  picker.onchange = async () => {
    await openFile(picker.files[0]);
    picker.value = "";
  };
  window.addEventListener("hashchange", openLink);
  // The other tabs take dropped files of their own.
  const isOurs = ({ dataTransfer }) => root.offsetParent && dataTransfer.types.includes("Files");
  document.addEventListener("dragover", (event) => isOurs(event) && event.preventDefault());
  document.addEventListener("drop", (event) => {
    if (!isOurs(event) || event.defaultPrevented) return;
    event.preventDefault();
    openFile(event.dataTransfer.files[0]);
  });

  const controls = [
    button("Copy link", reporting(copyLink)),
    button("Copy as Markdown", reporting(copyMarkdown)),
    button("Save PNG", reporting(savePicture), { "aria-describedby": "ti-png-hint" }),
    h("small", { id: "ti-png-hint" }, "It carries its case: drop it to reopen."),
    menu("More", button("Copy image", reporting(copyImage)), button("Save case", reporting(saveCase)), button("Open a case or PNG…", () => picker.click())),
    picker,
  ];
  return { controls, message, openLink, openPasted: reporting((text) => open({ text }, "Opened the pasted case")) };
}

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), MESSAGE_PAUSE);
}
