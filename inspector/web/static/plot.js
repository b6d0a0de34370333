// Draws a Plotly figure. The library is large, so it is fetched on first use, and from this server.

let loading;

export async function loadPlotly() {
  loading ??= new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), { src: new URL("inspector-plotly/plotly.min.js", document.baseURI), onload, onerror }));
  });
  await loading.catch((error) => {
    loading = null;
    throw error;
  });
  return window.Plotly;
}

export async function plot(element, { data, layout }) {
  const plotly = await loadPlotly();
  const { color, fontFamily: family } = getComputedStyle(element);
  await plotly.react(element, data, { ...layout, font: { color, family } }, { displayModeBar: false, responsive: true });
}
