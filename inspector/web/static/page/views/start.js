// The start: asks what the user has, and takes any of it.
import { bringFiles } from "../arrivals.js";
import { el, focusSoon, redraw } from "../drawing.js";
import { newExample, withOwn, withVisit } from "../state/state.js";
import { change, remember, state } from "../state/store.js";
import { button, chooseFiles, primary } from "./controls.js";
import { openPanel } from "./lane_form.js";
import { measuring } from "./measuring.js";

let showsMeasuring = false;

/** @param {Place} place */
function showOwn(place) {
  if (state.visits[place]) change("Went to your own work", withVisit(state, place, null));
  remember({ tab: place, showsStart: false });
}

/** @param {string} description */
function paste(description) {
  if (state.own.inspect.text || state.own.inspect.form !== "json") change(description, withOwn(state, "inspect", newExample("")), { announces: true });
  showOwn("inspect");
  focusSoon("#ti-example textarea");
}

const CHOICES = [
  { title: "A row", hint: "One line of your data", choose: () => paste("Made room for a new row") },
  {
    title: "A dataset",
    hint: "JSON, CSV or Parquet",
    choose() {
      showOwn("dataset");
      focusSoon("#ti-data .ti-drop button");
    },
  },
  {
    title: "A config or command",
    hint: "What starts your trainer",
    choose() {
      openPanel(state.setup[0].id, "config");
      focusSoon("#ti-setup textarea");
    },
  },
  { title: "Printed ids", hint: "A batch from any trainer", choose: () => paste("Made room for printed ids") },
  {
    title: "A training run",
    hint: "Measure what any trainer really trains, or open a saved run",
    choose() {
      showsMeasuring = !showsMeasuring;
      redraw();
    },
    isOpen: () => showsMeasuring,
  },
  {
    title: "A tokenizer",
    hint: "A Hub id, or its files",
    choose() {
      remember({ tab: "tokenizer", showsStart: false });
      focusSoon("#ti-setup .ti-source input");
    },
  },
];

export function start() {
  const choices = CHOICES.map(({ title, hint, choose, isOpen }) => button(title, choose, { title: hint, "aria-expanded": isOpen?.() }));
  return el(
    "section.ti-card.ti-start",
    { id: "ti-start" },
    el("h2", {}, "What do you have?"),
    el("div.ti-choices", {}, choices),
    el("div.ti-drop", {}, primary("Choose files…", () => chooseFiles(bringFiles)), el("small", {}, "or drop or paste it anywhere")),
    showsMeasuring && measuring(),
  );
}
