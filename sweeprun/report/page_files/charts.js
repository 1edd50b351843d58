// How all Plotly charts look, and those of the curves and the time.

const STATUS_COLOURS = {
  done: "#16a34a",
  running: "#2563eb",
  stopped: "#64748b",
  pending: "#64748b",
  failed: "#dc2626",
  diverged: "#9333ea",
  timeout: "#db2777",
  invalid: "#7f1d1d",
  interrupted: "#d97706",
  "continued later": "#a8a29e",
};
const AXIS = { gridcolor: "#edf1f5", zerolinecolor: "#cbd5e1", automargin: true };

// Plotly reads tags, links and entities in its labels.
const plain = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
const isNarrow = () => innerWidth < 700;
const shortened = (text, half = isNarrow() ? 9 : 20) =>
  plain(text.length > 2 * half ? `${text.slice(0, half)}…${text.slice(1 - half)}` : text);

// Long names may differ only in the part that is left out, so a number keeps them apart.
function distinct(labels) {
  const short = labels.map((label) => shortened(label));
  const isShared = (text) => short.indexOf(text) !== short.lastIndexOf(text);
  return short.map((text, index) => (isShared(text) ? `${text} [${index + 1}]` : text));
}

function plot(chart, traces, layout, whenEmpty) {
  if (!traces.length || !chart.data) {
    Plotly.purge(chart);
    chart.replaceChildren(traces.length ? "" : paragraph(whenEmpty));
  }
  if (!traces.length) return;
  const font = { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#475569" };
  const look = { font, margin: { l: 10, r: 10, t: 24, b: 10 }, hoverlabel: { namelength: -1 }, showlegend: true };
  const buttons = [["toImage", "zoom2d", "pan2d", "resetScale2d"]];
  // A finger on a chart must scroll the page.
  if (matchMedia("(any-pointer: coarse)").matches) {
    for (const axis of ["xaxis", "yaxis"]) layout[axis] = { ...layout[axis], fixedrange: true };
    layout.dragmode = false;
  }
  if (isNarrow())
    layout.legend = { ...layout.legend, orientation: "h", x: 0, y: 1.02, yanchor: "bottom", maxheight: 0.4 };
  const isSmall = isNarrow() || layout.showlegend === false; // its buttons would only be more to tab through
  chart.style.height = `${layout.height}px`;
  Plotly.react(
    chart,
    traces,
    { ...look, ...layout },
    { responsive: true, displaylogo: false, modeBarButtons: buttons, ...(isSmall && { displayModeBar: false }) },
  );
}

function lanes(labels, laneHeight) {
  const every = Math.ceil(16 / laneHeight);
  const tickvals = [...labels.keys()].filter((index) => index % every === 0);
  const ticktext = tickvals.map((index) => `${shortened(labels[index])} `);
  return { ...AXIS, tickvals, ticktext, range: [labels.length - 0.5, -0.5], showgrid: false, zeroline: false };
}

function drawCurves(chosen, ranking) {
  const names = distinct([...chosen.keys()].map((row) => row.label));
  const [bands, lines] = [[], []];
  for (const [{ curve }, color] of chosen) {
    const legendgroup = `${lines.length}`;
    if (curve.low) {
      bands.push({
        x: [...curve.steps, ...[...curve.steps].reverse()],
        y: [...curve.high, ...[...curve.low].reverse()],
        mode: "none",
        fill: "toself",
        fillcolor: color,
        opacity: 0.13,
        hoverinfo: "skip",
        showlegend: false,
        legendgroup,
      });
    }
    lines.push({
      x: curve.steps,
      y: curve.mean,
      name: names[lines.length],
      mode: curve.steps.length > 1 ? "lines" : "markers",
      line: { color, width: 2, dash: curve.final ? "solid" : "dot" },
      yhoverformat: ".4~g",
      legendgroup,
    });
  }
  const xaxis = { ...AXIS, title: { text: "env steps" }, rangemode: "tozero" };
  const [task] = Object.keys(ranking.tasks);
  const yaxis = { ...AXIS, title: { text: plain(titleOf(ranking, "eprewmean") + (task ? ` on ${task}` : "")) } };
  const layout = {
    height: Math.max(380, Math.min(620, 80 + 20 * lines.length)),
    hovermode: "x unified",
    legend: { tracegroupgap: 0 },
    xaxis,
    yaxis,
  };
  plot(byId("curves"), [...bands, ...lines], layout, "No robot with a curve is ticked.");
}

function drawTimeline(cores) {
  const laneHeight = Math.max(4, Math.min(28, 600 / cores.length));
  const localTime = (time) => time - new Date(time).getTimezoneOffset() * 60000;
  // Thick lines and not bars, so that thousands of runs make a few paths. Neighbours alternate in shade.
  const traces = new Map();
  cores.forEach(({ spans }, lane) => {
    spans.forEach(({ run, status, start, end }, index) => {
      const key = `${status} ${index % 2}`;
      if (!traces.has(key)) {
        traces.set(key, {
          x: [],
          y: [],
          text: [],
          mode: "lines",
          name: status,
          legendgroup: status,
          hoverinfo: "text",
          showlegend: !traces.has(`${status} ${1 - (index % 2)}`),
          opacity: index % 2 ? 0.55 : 0.85,
          line: { color: STATUS_COLOURS[status], width: laneHeight * 0.75, simplify: false },
        });
      }
      const [trace, text] = [traces.get(key), `${plain(run)}: ${status}, ${durationText((end - start) / 1000)}`];
      trace.x.push(...[start, (start + end) / 2, end].map((time) => new Date(localTime(time)).toISOString()), null);
      trace.y.push(lane, lane, lane, null);
      trace.text.push(text, text, text, "");
    });
  });
  const layout = {
    height: 100 + laneHeight * cores.length,
    hovermode: "closest",
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 1, yanchor: "bottom" },
    xaxis: { ...AXIS, type: "date" },
    yaxis: {
      ...lanes(
        cores.map(({ core }) => core),
        laneHeight,
      ),
      fixedrange: true,
    },
  };
  plot(byId("timeline"), [...traces.values()], layout, "No run has started.");
}

function drawTimeSplit(whole, chosen) {
  const rows = [{ label: "whole sweep", time: whole }, ...chosen.keys()].filter((row) => row.time);
  const parts = Object.entries({ rollout: "#2563eb", update: "#f59e0b", other: "#cbd5e1" });
  const traces = parts.map(([name, color]) => ({
    type: "bar",
    orientation: "h",
    name,
    marker: { color },
    y: [...rows.keys()],
    x: rows.map(({ time }) => time[name] / (time.rollout + time.update + time.other)),
    text: rows.map(({ time }) => durationText(time[name])),
    textposition: "inside",
    textangle: 0,
    hovertemplate: "%{x:.0%}, %{text}",
  }));
  const layout = {
    height: 80 + 28 * rows.length,
    barmode: "stack",
    legend: { traceorder: "normal" },
    xaxis: { ...AXIS, tickformat: ".0%", range: [0, 1] },
    yaxis: lanes(
      rows.map((row) => row.label),
      28,
    ),
  };
  plot(byId("split"), rows.length ? traces : [], layout, "No run has measured this.");
}
