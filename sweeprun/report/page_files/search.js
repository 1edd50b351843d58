// A search: the best score over time, and the score against each parameter.

function showSearch({ ranges, measures, wanted, rejected, trials, lines, winner }) {
  byId("search").hidden = false;
  const progress = `${trials.length} of ${plural(wanted, "trial")} ended, and ${rejected} more bodies were rejected untrained.`;
  byId("search-lines").append(...[progress, ...lines.slice(1)].map(paragraph));
  let [seconds, best] = [0, null];
  for (const trial of trials) {
    seconds += trial.core_seconds;
    if (trial.values) best = Math.max(best ?? -Infinity, trial.values[0]);
    Object.assign(trial, { seconds, best });
  }
  const won = trials.find(({ name }) => name === winner?.winner);
  const star = (x, objective) => {
    const marker = { color: "#dc2626", size: 14, symbol: "star" };
    const name = `${plain(won.name)} wins, on fresh seeds`;
    const y = objective ? won.values[objective] : winner.score;
    return { name, x: [x(won, "values")], y: [y], text: [name], mode: "markers", marker };
  };
  const points = (x, objective = 0) => [...dots(x, objective), ...(won ? [star(x, objective)] : [])];
  const dots = (x, objective) =>
    [
      ["scored", "values", "trained in full", COLOURS[0]],
      ["stopped", "early_values", "stopped early", "#b6c0cf"],
    ].map(([state, key, name, color]) => {
      const own = trials.filter((trial) => trial.state === state);
      const [y, text] = [own.map((trial) => trial[key][objective]), own.map((trial) => trial.name)];
      return { name, x: own.map((trial) => x(trial, key)), y, text, mode: "markers", marker: { color, size: 7 } };
    });
  const chart = (id, traces, title, more = {}, objective = 0) => {
    const yaxis = { ...AXIS, title: { text: plain(measures[objective]) } };
    const layout = { height: 280, hovermode: "closest", showlegend: id === "search-best", yaxis };
    const holder = byId(id).appendChild(element("div"));
    return () => plot(holder, traces, { ...layout, xaxis: { ...AXIS, title: { text: plain(title) }, ...more } });
  };
  const line = { shape: "hv", color: COLOURS[1] };
  const bestSoFar = {
    name: "best first seed so far",
    x: trials.map((t) => t.seconds),
    y: trials.map((t) => t.best),
    mode: "lines",
    line,
  };
  const charts = [chart("search-best", [...points((trial) => trial.seconds), bestSoFar], "core-seconds")];
  if (measures[1])
    charts.push(
      chart(
        "search-parameters",
        points((trial, key) => trial[key][0], 1),
        measures[0],
        {},
        1,
      ),
    );
  for (const [name, range] of Object.entries(ranges)) {
    const isRange = range.includes(":") && !range.includes(",");
    const x = (trial) => (isRange ? trial.parameters[name] : plain(`${trial.parameters[name]}`));
    const type = isRange ? (range.endsWith(":log") ? "log" : "linear") : "category";
    charts.push(chart("search-parameters", points(x), name, { type, categoryorder: "category ascending" }));
  }
  // Only once all are in place is the width of each known.
  for (const draw of charts) draw();
}
