// The start: asks what the user has, and takes any of it.
import { bringFiles } from "../arrivals.js";
import { el, focusSoon } from "../drawing.js";
import { examine } from "../lane_actions.js";
import { guestOf, newExample, withOwn, withVisit } from "../state/state.js";
import { change, remember, session, state } from "../state/store.js";
import { button, chooseFiles, menu, primary } from "./controls.js";
import { openPanel } from "./lane_form.js";
import { showMeasuring } from "./measuring.js";

/** @param {Place} place */
function showOwn(place) {
  if (state.visits[place]) change("Went to your own work", withVisit(state, place, null));
  remember({ tab: place });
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
      if (session.tab !== "tokenizer" && guestOf(state, session.tab)) showOwn(session.tab);
      openPanel(state.setup[0].id, "config");
      focusSoon("#ti-setup textarea");
    },
  },
  { title: "Printed ids", hint: "A batch from any trainer", choose: () => paste("Made room for printed ids") },
  {
    title: "A training run",
    hint: "Measure what any trainer really trains, or open a saved run",
    choose: () => showMeasuring(true),
  },
  {
    title: "A tokenizer",
    hint: "A Hub id, or its files",
    choose() {
      remember({ tab: "tokenizer" });
      examine(state.setup[0].id);
      focusSoon("#ti-setup .ti-source input");
    },
  },
];

export const start = () => [
  el("small", {}, "Drop or paste anything here, or"),
  primary("Choose files…", () => chooseFiles(bringFiles)),
  menu("I have", CHOICES.map(({ title, hint, choose }) => button([title, el("small", {}, hint)], choose, { "aria-label": title }))),
];
