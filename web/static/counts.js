// A counts pipeline: its proportions over time, its blocks and its clusters.
"use strict";

const counts = {
  figures: (status) => [
    ["Rows × columns", `${number(status.rows)} × ${number(status.columns)}`],
    ["Clusters", status.clusters?.replace("x", " × ") ?? "–"],
    [`Slices of ${status.slice}`, number(status.slices)],
    ["Warm-up", status.warm_up < 1 ? percent(status.warm_up) : "done"],
  ],

  // Events in an open slice change nothing that is drawn.
  drawnFrom: (status) => ({ ...status, events: null, skipped: null, held: null, rows: null, columns: null }),

  draw(view) {
    const { history, clusters, heat_map } = view.overview;
    drawTimeline(view, countPanels(history, view.status), { from: history[0]?.time });
    drawHeatMap(heat_map);
    drawBlocks(clusters);
    onChange("members", clusters, drawMembers);
  },
};

function countPanels(history, status) {
  const times = history.map((slice) => slice.time);
  const seen = (name) => history.map((slice) => slice[name]);
  // Each slice holds the forecast for the one after it.
  const ahead = [...times.slice(1), status.open_from];
  const foreseen = (name) => history.map((slice) => slice.forecast[name]);
  const dotted = { color: colour("faint"), dash: "dot", width: 1 };
  const faintly = { color: "#ffffff99", dash: "1px,2px", width: 0.8 };
  const edge = { hoverinfo: "skip", fillcolor: `${colour("blue")}22` };

  function shares(name, letter) {
    const clusters = Math.max(0, ...seen(name).map((parts) => parts.length));
    return Array.from({ length: clusters }, (_, cluster) => {
      const share = seen(name).map((parts) => parts[cluster] ?? 0);
      const upTo = (parts) => parts.slice(0, cluster + 1).reduce((sum, part) => sum + part, 0);
      const area = { stackgroup: name, fillcolor: `${clusterColour(cluster)}dd`, yhoverformat: ".0%" };
      return [
        line(`${letter}${cluster}`, times, share, { width: 0, color: clusterColour(cluster) }, area),
        line("", ahead, foreseen(name).map(upTo), faintly, { hoverinfo: "skip" }),
      ];
    }).flat();
  }

  const whole = { range: [0, 1], tickformat: ".0%", tickvals: [0.5, 1] };
  const most = Math.max(1, ...seen("events"));
  return [
    {
      title: "<b>Volume</b>  events in a slice",
      weight: 1.3,
      y: { range: [0, 1.2 * most] },
      traces: [
        line("", ahead, foreseen("events_low"), { width: 0 }, edge),
        line("", ahead, foreseen("events_high"), { width: 0 }, { ...edge, fill: "tonexty" }),
        line("forecast", ahead, foreseen("events"), dotted),
        line("events", times, seen("events"), { color: colour("blue") }),
      ],
    },
    { title: "<b>α</b>  share of rows in each cluster", weight: 1, y: whole, traces: shares("alpha", "R") },
    { title: "<b>β</b>  share of columns in each cluster", weight: 1, y: whole, traces: shares("beta", "C") },
    {
      title: "<b>π</b>  excess zeros",
      weight: 0.7,
      traces: [line("forecast", ahead, foreseen("pi"), dotted), line("π", times, seen("pi"), { color: colour("green") })],
    },
  ];
}

/** The runs of members that share a cluster, as {cluster, from, to} on the heat map's axis. */
function runsOf(members) {
  const runs = [];
  members.forEach(({ cluster }, at) => {
    if (runs.at(-1)?.cluster !== cluster) runs.push({ cluster, from: at - 0.5 });
    runs.at(-1).to = at + 0.5;
  });
  return runs;
}

function drawHeatMap({ rows, columns, counts }) {
  const most = Math.log1p(Math.max(1, ...counts.map((row) => Math.max(0, ...row))));
  const cells = {
    type: "heatmap",
    z: counts.map((row) => row.map(Math.log1p)),
    text: counts.map((row, r) => row.map((count, c) => `${plain(rows[r].id)} × ${plain(columns[c].id)}: ${number(count)}`)),
    hovertemplate: "%{text}<extra></extra>",
    colorscale: [[0, colour("heat-low")], [0.6, colour("red")], [1, colour("heat-high")]],
    zmin: 0, zmax: most, showscale: false,
  };
  const strip = (cluster) => ({ type: "rect", fillcolor: clusterColour(cluster), line: { width: 0 } });
  const rule = { type: "line", line: { color: colour("faint"), width: 0.5 }, opacity: 0.5 };
  const shapes = [
    ...runsOf(rows).flatMap(({ cluster, from, to }) => [
      { ...strip(cluster), xref: "paper", x0: -0.025, x1: -0.007, y0: from, y1: to },
      { ...rule, xref: "paper", x0: 0, x1: 1, y0: to, y1: to },
    ]),
    ...runsOf(columns).flatMap(({ cluster, from, to }) => [
      { ...strip(cluster), yref: "paper", y0: 1.008, y1: 1.03, x0: from, x1: to },
      { ...rule, yref: "paper", y0: 0, y1: 1, x0: to, x1: to },
    ]),
  ];
  plot("heat-map", [cells], {
    xaxis: { visible: false, fixedrange: true },
    yaxis: { visible: false, fixedrange: true, autorange: "reversed" },
    margin: { l: 12, r: 2, t: 12, b: 2 },
    shapes,
  });
}

function drawBlocks({ lift, latest }) {
  const describe = (value, q, l) => {
    const intensity = latest?.intensity[q]?.[l];
    return `R${q} × C${l}: ${number(value)}× the expected, and ${number(intensity)} events a cell`;
  };
  const side = Math.max(lift.length, lift[0]?.length ?? 0);
  const label = (value) => (side > 8 && value < 1.5 ? "" : value.toFixed(value < 10 ? 1 : 0));
  const blocks = {
    type: "heatmap",
    x: (lift[0] ?? []).map((_, l) => `C${l}`),
    y: lift.map((_, q) => `R${q}`),
    z: lift.map((row) => row.map((value) => Math.log2(Math.max(value, 1e-3)))),
    text: lift.map((row) => row.map(label)),
    texttemplate: side <= 20 ? "%{text}" : "",
    textfont: { size: side <= 8 ? 12 : 9 },
    customdata: lift.map((row, q) => row.map((value, l) => describe(value, q, l))),
    hovertemplate: "%{customdata}<extra></extra>",
    colorscale: [[0, colour("heat-cold")], [0.5, colour("heat-low")], [1, colour("red")]],
    zmin: -3, zmax: 3, showscale: false, xgap: 2, ygap: 2,
  };
  const labels = axis({ type: "category", showgrid: false, fixedrange: true, ticks: "" });
  plot("blocks", latest ? [blocks] : [], { xaxis: { ...labels, side: "top" }, yaxis: { ...labels, autorange: "reversed" } });
}

function drawMembers({ rows, columns }) {
  const entries = (letter, clusters) => clusters.filter(({ size }) => size).map(({ cluster, size, members }) => {
    const ids = members.flatMap(({ id }) => [", ", theirs(id)]).slice(1);
    return element("li", {},
      element("b", { style: `background: ${clusterColour(cluster)}` }, `${letter}${cluster}`),
      small(number(size)),
      element("details", {}, element("summary", {}, ids)));
  });
  const none = "None until the first slice has closed.";
  fill(byId("row-clusters"), entries("R", rows), none);
  fill(byId("column-clusters"), entries("C", columns), none);
}
