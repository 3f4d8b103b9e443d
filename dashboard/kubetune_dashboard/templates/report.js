const textColor = getComputedStyle(document.body).color;
const config = {
  background: getComputedStyle(document.body).backgroundColor,
  font: "system-ui, sans-serif",
  title: { color: textColor },
  axis: { labelColor: textColor, titleColor: textColor, titleFontWeight: 400, gridColor: "#8883", domain: false, ticks: false },
  legend: { labelColor: textColor, titleColor: textColor },
};
// Only the export action is enabled, so that no chart is sent to the online Vega editor.
const actions = { export: true, source: false, compiled: false, editor: false };

for (const element of document.querySelectorAll("[data-chart]")) {
  const chart = JSON.parse(element.dataset.chart);
  const size = chart.facet ? {} : { width: element.clientWidth - 40, autosize: { type: "fit", contains: "padding" } };
  vegaEmbed(element, { ...chart, ...size }, { config, actions, renderer: "svg" });
}
