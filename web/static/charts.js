// What all charts share, and the timeline with its change points.
"use strict";

const CLUSTER_COLOURS = [
  "#3d6f9e", "#d9694f", "#4f9d83", "#dba53f", "#86689f", "#5ea7c4",
  "#b5566f", "#8da351", "#9b7a5c", "#5d6b7c", "#dd8f9b", "#2f7f7f",
  "#8c93d1", "#c9803a", "#6f8a6a", "#a8458f", "#27507a", "#b3a23e", "#8a4a3c", "#7fb8a8",
];
const clusterColour = (cluster) => CLUSTER_COLOURS[cluster % CLUSTER_COLOURS.length];
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Plotly reads tags in its labels. */
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

const axis = (more) => ({ gridcolor: colour("rule"), zeroline: false, automargin: true, ...more });

function plot(id, traces, layout) {
  const shared = {
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: colour("faint") },
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("rule"), font: { color: colour("ink") } },
    margin: { l: 8, r: 8, t: 4, b: 8 },
    showlegend: false,
  };
  Plotly.react(id, traces, { ...shared, ...layout }, { displayModeBar: false, responsive: true, showTips: false });
}

function line(name, x, y, stroke, more = {}) {
  return { name, x, y, mode: "lines", line: { width: 1.5, ...stroke }, yhoverformat: ",.4~r", ...more };
}

/** Panels above one another on one x axis, under a rail of change points. Each is {title, traces, weight, y}. */
function drawTimeline(view, panels, { dated = true, from } = {}) {
  const RAIL = 0.04, GAP = 0.06;
  const total = panels.reduce((sum, panel) => sum + panel.weight, 0);
  const changes = view.changes.filter((change) => dated && from && Date.parse(change.time) >= Date.parse(from));
  const layout = {
    uirevision: view.name,
    hovermode: "x",
    xaxis: axis({ type: dated ? "date" : "linear", anchor: `y${panels.length + 1}`, showgrid: false }),
    yaxis: { domain: [1 - RAIL, 1], visible: false, fixedrange: true, range: [-1, 1] },
    annotations: [],
    shapes: changes.map((change) => marking(change, change.id === view.chosen?.id)),
  };
  const traces = [rail(changes, view.chosen)];
  let top = 1 - RAIL - GAP * 0.8;
  panels.forEach((panel, index) => {
    const height = ((1 - RAIL - GAP * (panels.length - 0.2)) * panel.weight) / total;
    const domain = [Math.max(top - height, 0), top];
    layout[`yaxis${index + 2}`] = axis({ domain, fixedrange: true, nticks: 4, ...panel.y });
    layout.annotations.push({
      text: panel.title, xref: "paper", yref: "paper", x: 0, y: top, xanchor: "left", yanchor: "bottom",
      showarrow: false, font: { size: 12, color: colour("ink") }, bgcolor: colour("card"),
    });
    traces.push(...panel.traces.map((trace) => ({ ...trace, yaxis: `y${index + 2}` })));
    top -= height + GAP;
  });
  plot("timeline", traces, layout);
  byId("timeline").removeAllListeners("plotly_click");
  byId("timeline").on("plotly_click", ({ points }) => {
    const id = points.find((point) => point.curveNumber === 0)?.customdata;
    if (id) location.hash = `${view.name}/${id}`;
  });
}

const kindColour = (change) => colour(change.kind === "change" ? "red" : "amber");

function rail(changes, chosen) {
  return {
    x: changes.map((change) => change.time),
    y: changes.map(() => 0),
    customdata: changes.map((change) => change.id),
    text: changes.map((change) => `${change.kind}: ${change.signals.map(signalName).join(", ")}`),
    hovertemplate: "%{text}<extra></extra>",
    mode: "markers",
    cliponaxis: false,
    marker: {
      symbol: changes.map((change) => (change.kind === "change" ? "diamond" : "triangle-up")),
      color: changes.map(kindColour),
      size: changes.map((change) => (change.id === chosen?.id ? 14 : 9)),
      opacity: 1,
      line: { color: colour("card"), width: 1 },
    },
  };
}

function marking(change, chosen) {
  return {
    type: "line", x0: change.time, x1: change.time, yref: "paper", y0: 0, y1: 0.97,
    layer: chosen ? "above" : "below", opacity: chosen ? 0.9 : 0.3,
    line: { color: kindColour(change), width: chosen ? 1.5 : 1 },
  };
}
