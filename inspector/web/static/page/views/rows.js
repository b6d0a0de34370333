// The table of an audit's rows. The server filters and sorts it, and sends one page.
import { el, redraw } from "../drawing.js";
import { query } from "../server/calls.js";
import { letter } from "../state/lanes.js";
import { card, problem, select, withText } from "./controls.js";

const FATES = [["", "All rows"], ["dropped", "Dropped"], ["truncated", "Cut"], ["kept", "Kept whole"]];
const UNFILTERED = { lane: 0, only: "", search: "", sort: "row", descending: false, page: 0 };

const listed = query("list_rows");
let wanted = { audit: "", ...UNFILTERED };

/** @param {Partial<typeof wanted>} changes */
function ask(changes) {
  wanted = { ...wanted, page: 0, ...changes };
  redraw();
}

/** @param {{ target: HTMLElement }} event */
function onclick({ target: { dataset } }) {
  if (dataset.sort) ask({ sort: dataset.sort, descending: wanted.sort === dataset.sort && !wanted.descending });
  if (dataset.page) ask({ page: Number(dataset.page) });
}

/** @param {import("../server/audits.js").Audit} audit */
export function rowsCard({ key = "", answer: { lanes, rules } }) {
  if (wanted.audit !== key) wanted = { audit: key, ...UNFILTERED };
  const { answer, request, isCurrent } = listed(wanted);
  const { html, error } = /** @type {typeof wanted | null} */ (request)?.audit === key ? answer : /** @type {Answer} */ ({});
  const several = lanes.length > 1;
  /** @type {[string, string][]} */
  const kinds = [...FATES, ...(several ? [["differs", "Lanes differ"]] : []), ...rules.map((/** @type {string} */ rule) => [rule, rule])];
  const filters = el(
    "div.ti-filters",
    {},
    several && select([...lanes.keys()].map((number) => [number, `Lane ${letter(number)}`]), wanted.lane, (lane) => ask({ lane }), { key: "lane", "aria-label": "Lane of the rows" }),
    select(kinds, wanted.only, (only) => ask({ only }), { "aria-label": "Which rows" }),
    el("input", { type: "search", value: wanted.search, placeholder: "Search the rows", "aria-label": "Search the rows", oninput: withText((search) => ask({ search })) }),
  );
  return card("Rows", { id: "ti-audit-rows", "aria-busy": !isCurrent }, filters, problem(error), el("div", { html: html ?? "", onclick }));
}
