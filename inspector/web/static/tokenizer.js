// The Tokenizer tab: one lane's summary, check and vocabulary, and how it compares with the other lanes.
import { h, letter, select } from "./dom.js";
import { plot } from "./plot.js";
import { call, latest } from "./requests.js";
import { replace, store, subscribe } from "./store.js";

const MODES = [["text", "Text"], ["id", "Ids"], ["regex", "Regex"]];
const HINTS = { text: "Part of a token, such as ing", id: "13, 198 or 100-120", regex: "^ [A-Z]\\w+$" };
const CHART_NOTE = "One short passage in each script; lower is cheaper. Hatched bars include unknown tokens, which hide text.";

export function mount(root, server) {
  const chosen = { lane: 0, other: 1 };
  const search = { query: "", mode: "text", page: 0 };
  const lane = () => store.lanes[chosen.lane] ?? {};

  const summary = part("summary", server.describe, () => ({ lane: lane() }));
  const check = part("check", server.check_lane, () => ({ lane: lane() }));
  const vocabulary = part("vocabulary", server.search_vocabulary, () => ({ lane: lane(), ...search }));
  const diff = part("diff", server.compare_lanes, () => store.lanes.length > 1 && { lane: lane(), other: store.lanes[chosen.other] });
  const canvas = h("div", { role: "img", "aria-label": "Bar chart of tokens per character by script" });
  const chart = part("chart", server.chart_scripts, () => ({ lanes: store.lanes }), async (body, { figure }) => {
    body.replaceChildren(canvas);
    await plot(canvas, figure).catch(() => body.replaceChildren(problem("The chart could not be drawn. Reload the page.")));
  });
  const [lanePicker, otherPicker] = [h("label.ti-check"), h("label.ti-check")];

  function refresh() {
    if (!root.offsetParent) return;
    chosen.lane = Math.max(Math.min(chosen.lane, store.lanes.length - 1), 0);
    if (chosen.other === chosen.lane || chosen.other >= store.lanes.length) chosen.other = chosen.lane ? 0 : 1;
    const choices = store.lanes.map(({ name, tokenizer }, number) => [number, `${letter(number)} · ${name ?? shortName(tokenizer)}`]);
    fill(lanePicker, "Lane", "lane", choices);
    fill(otherPicker, "to lane", "other", choices.filter(([number]) => number !== chosen.lane));
    for (const { update } of [summary, vocabulary, check, diff, chart]) update();
  }

  function fill(picker, text, key, choices) {
    const hadFocus = picker.contains(document.activeElement);
    const control = select(choices, chosen[key], (number) => {
      chosen[key] = number;
      search.page = 0;
      refresh();
    });
    picker.replaceChildren(...(choices.length ? [text, control] : []));
    if (hadFocus) control.focus();
  }

  function searchFor(changes) {
    Object.assign(search, { page: 0 }, changes);
    query.placeholder = HINTS[search.mode];
    vocabulary.update();
  }

  const oninput = ({ target }) => searchFor({ query: target.value });
  const query = h("input", { type: "search", spellcheck: false, placeholder: HINTS.text, "aria-label": "Search the vocabulary", oninput });
  const mode = select(MODES, search.mode, (mode) => searchFor({ mode }), { "aria-label": "Search by" });
  vocabulary.element.onclick = ({ target }) => target.dataset.vocabularyPage && searchFor({ page: Number(target.dataset.vocabularyPage) });

  const adder = laneAdder(server, (number) => (chosen.lane = number));
  root.append(
    h("div.ti-picker", {}, lanePicker, adder),
    h(
      "div.ti-tokenizer-report",
      {},
      h("div", {}, card("Summary", null, summary.element), card("Vocabulary", null, h("div.ti-search", {}, query, mode), vocabulary.element)),
      h("div", {}, card("Check", null, check.element), card("Tokens per character", null, chart.element, h("small", {}, CHART_NOTE))),
      card("Diff", otherPicker, diff.element),
    ),
  );
  subscribe(refresh);
  // Nothing is asked for while another tab is in front.
  new IntersectionObserver(refresh).observe(root);
}

// A card's content. It asks the server again only when its request has changed.
function part(name, serverFunction, request, paint = (body, { html }) => (body.innerHTML = html)) {
  const element = h("div", { id: `ti-tokenizer-${name}` });
  let shown;
  const update = latest(async () => {
    const data = request();
    const key = JSON.stringify([data, store.hubToken]);
    if (key === shown || !element.offsetParent) return;
    element.ariaBusy = "true";
    const answer = data ? await call(serverFunction, data) : { html: '<p class="ti-quiet">Add a second tokenizer to compare.</p>' };
    shown = answer.error ? null : key;
    if (answer.error) element.replaceChildren(problem(answer.error));
    else await paint(element, answer);
    element.ariaBusy = "false";
    return answer;
  });
  return { element, update };
}

// A source becomes a lane only once it has loaded, so that a typing error leaves nothing behind.
function laneAdder(server, onAdded) {
  const source = h("input", { required: true, spellcheck: false, placeholder: "Hub id, such as openai-community/gpt2", "aria-label": "Another tokenizer" });
  const submit = h("button", { type: "submit" }, "Add tokenizer");
  const failure = problem("");
  async function onsubmit(event) {
    event.preventDefault();
    const lane = { tokenizer: source.value.trim() };
    Object.assign(submit, { disabled: true, textContent: "Loading…" });
    const { error, most_lanes } = await call(server.describe, { lane });
    Object.assign(submit, { disabled: false, textContent: "Add tokenizer" });
    failure.textContent = error ?? (store.lanes.length < most_lanes ? "" : `The limit is ${most_lanes} lanes. Remove one under Inspect.`);
    if (failure.textContent) return;
    source.value = "";
    onAdded(store.lanes.length);
    replace({ lanes: [...store.lanes, lane] }, `Added lane ${letter(store.lanes.length)}`);
  }
  return [h("form.ti-search", { onsubmit }, source, submit), failure];
}

const card = (title, control, ...content) => h("section.ti-card", {}, h("header", {}, h("h2", {}, title), control), ...content);

const problem = (text) => h("p.ti-problem", { role: "alert" }, text);

const shortName = (source = "builtin") => source.replace(/upload:\w+\//, "");
