// Draws an audit's charts and wires its limit sliders, on the page and in a saved file.

export function drawCharts(root, plotly) {
  for (const chart of root.querySelectorAll(".ti-chart[data-figure]")) {
    const { data, layout } = JSON.parse(chart.dataset.figure);
    const { color, fontFamily } = getComputedStyle(chart);
    const font = { color, family: fontFamily, size: 11 };
    plotly.newPlot(chart, data, { ...layout, font }, { displayModeBar: false, responsive: true });
  }
  for (const section of root.querySelectorAll(".ti-lengths")) {
    const slider = section.querySelector("[data-stops]");
    if (slider) wireSlider(section, slider, section.querySelector(".ti-chart"), plotly);
  }
}

function wireSlider(section, slider, chart, plotly) {
  const stops = JSON.parse(slider.dataset.stops);
  const shapes = JSON.parse(chart.dataset.figure).layout.shapes ?? [];
  const show = () => {
    const [limit, sentence] = stops[slider.value];
    slider.dataset.limit = limit;
    slider.setAttribute("aria-valuetext", sentence);
    section.querySelector("output").textContent = sentence;
    return limit;
  };
  slider.oninput = () => {
    const limit = show();
    const line = { color: getComputedStyle(chart).color, dash: "dot", width: 2 };
    plotly.relayout(chart, { shapes: [...shapes, { type: "line", x0: limit, x1: limit, y0: 0, y1: 1, yref: "paper", line }] });
  };
  chart.on("plotly_click", ({ points: [{ x, data }] }) => {
    const fitting = stops.findIndex(([limit]) => limit >= x + data.width / 2);
    slider.value = fitting < 0 ? stops.length - 1 : fitting;
    slider.oninput();
  });
  section.querySelector("[data-suggested]").onclick = ({ target }) => {
    slider.value = target.dataset.suggested;
    slider.oninput();
  };
  show();
}
