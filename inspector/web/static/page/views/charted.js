// Puts a report that has charts into an element.
import { drawCharts } from "../../../inspector-audit/charts.js";
import { loadPlotly } from "../../plot.js";
import { afterDrawing } from "../drawing.js";
import { complain } from "../state/notice.js";

/** @param {HTMLElement} element @param {string} html @param {() => boolean} isStillShown */
export function paintWithCharts(element, html, isStillShown) {
  const earlier = [...element.querySelectorAll(".ti-chart")];
  element.innerHTML = html;
  afterDrawing(async () => {
    const plotly = await loadPlotly().catch(() => complain("The charts could not be drawn. Reload the page."));
    for (const chart of earlier) plotly?.purge(chart);
    if (plotly && isStillShown()) drawCharts(element, plotly);
  });
}
