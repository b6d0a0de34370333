// The Inspect tab: wires the editors to the server and its answers to the report.
import { button, h, letter, menu, select } from "./dom.js";
import { exampleEditor } from "./example_editor.js";
import { laneEditor } from "./lane_editor.js";
import { loadOf, waitingLanes } from "./loading.js";
import { awaited, call, latest } from "./requests.js";
import { results } from "./results.js";
import { sharing } from "./share.js";
import { openInDataset, replace, store, subscribe, undo } from "./store.js";
import { configBox, trainerComparison } from "./trainers.js";

const FIX_PAUSE = 200;

export async function mount(root, server, upload) {
  const catalogue = await awaited(server.start, root);
  const context = { server, upload, catalogue };
  const view = { lanes_apart: false, pages: {} };
  const problem = h("p.ti-problem", { role: "alert" });
  const notice = h("span", { role: "status" });
  const undoing = h("span.ti-undo", { role: "status" });
  const spoken = h("p.ti-spoken", { role: "status" });
  const example = exampleEditor();
  const lanes = laneEditor(context, [configBox(context)]);
  const comparison = trainerComparison(context);
  const report = results({
    onPage(sequence, page) {
      view.pages[sequence] = page;
      refresh();
    },
    onApply(fix) {
      const changes = { lanes: store.lanes.with(fix.lane, fix.lanes[0]), ...(fix.changes_example && { example: fix.example }) };
      replace(changes, `Applied the fix for lane ${letter(fix.lane)}`);
    },
  });
  let edits = 0;
  let timer;
  let request;

  const refresh = latest(async () => {
    const asked = edits;
    request = { example: store.example, lanes: store.lanes, waiting: waitingLanes(server, onLoaded), ...view };
    const answer = await call(server.show, request);
    clearTimeout(timer);
    if (problem.textContent !== (answer.error ?? "")) problem.textContent = answer.error ?? "";
    report.element.classList.toggle("ti-stale", Boolean(answer.error));
    example.showReading(answer.shape);
    if (answer.is_case && asked === edits) await share.openPasted(request.example);
    if (!answer.html) return answer;
    report.paint(answer.html);
    const verdict = report.element.querySelector(".ti-verdict").textContent;
    if (spoken.textContent !== verdict) spoken.textContent = verdict;
    if (asked !== edits) return;
    lanes.showSummaries(answer.lanes);
    if (answer.has_findings) timer = setTimeout(checkFixes, FIX_PAUSE);
  });

  const checkFixes = latest(async () => {
    const [asked, shown] = [edits, request];
    const { fixes } = await call(server.check_fixes, shown);
    if (fixes && asked === edits && shown === request) report.showFixes(fixes);
  });

  // The lane that the page added by itself goes quietly if it cannot load.
  let isOpeningLoad = true;
  function onLoaded(lane, isLost) {
    const { tokenizer } = catalogue.opening_download;
    const { error } = loadOf(lane);
    if (isOpeningLoad && !isLost && lane.tokenizer === tokenizer) {
      isOpeningLoad = false;
      const rest = store.lanes.filter((other) => other.tokenizer !== tokenizer);
      if (error && rest.length) {
        notice.textContent = `${error} Everything else works.`;
        return replace({ lanes: rest });
      }
    }
    refresh();
  }

  subscribe((kind) => {
    edits += 1;
    clearTimeout(timer);
    report.withdrawFixes();
    if (kind === "replace") view.pages = {};
    undoing.replaceChildren(...(store.lastChange ? [`${store.lastChange}. `, button("Undo", undo)] : []));
    refresh();
  });

  const setView = (apart) => {
    view.lanes_apart = apart;
    refresh();
  };
  const layouts = [[false, "Aligned"], [true, "Side by side"]];
  const onchange = ({ target }) => report.element.classList.toggle("ti-ids", target.checked);
  const viewControls = h(
    "div.ti-view",
    {},
    h("div", {}, undoing, notice),
    comparison.opener,
    h("label.ti-check", {}, h("input", { type: "checkbox", checked: true, onchange }), "Ids"),
    select(layouts, false, setView, { className: "ti-bare", "aria-label": "Layout of the lanes" }),
  );

  const [idsBox, layoutBox] = ["input", "select"].map((tag) => viewControls.querySelector(tag));
  const sharedView = {
    get: () => ({ ...view, ids: idsBox.checked }),
    set({ ids, lanes_apart, pages }) {
      report.element.classList.toggle("ti-ids", (idsBox.checked = ids));
      layoutBox.selectedIndex = Number(lanes_apart);
      view.pages = pages;
      setView(lanes_apart);
    },
  };
  const share = sharing(context, sharedView, root);

  root.append(
    h("div.ti-toolbar", {}, galleryMenu(catalogue.gallery), share.controls),
    share.message,
    spoken,
    h("div.ti-workspace", {}, h("div.ti-inputs", {}, example.element, lanes.element), h("div", {}, comparison.element, viewControls, problem, report.element)),
  );
  if (await share.openLink()) isOpeningLoad = false;
  else replace({ ...catalogue.opening, lanes: [...catalogue.opening.lanes, catalogue.opening_download] });
}

function galleryMenu(groups) {
  const item = ({ title, downloads, dataset, example, lanes }) =>
    h(
      "button",
      { type: "button", onclick: () => (dataset ? openInDataset(dataset) : replace({ example, lanes }, `Opened “${title}”`)) },
      title,
      downloads.length > 0 && h("small", {}, `downloads ${downloads.join(", ")}`),
    );
  return menu("Examples", ...Object.entries(groups).map(([name, entries]) => [h("h2", {}, name), ...entries.map(item)]));
}
