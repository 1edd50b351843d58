// A search or an evolution: the winner's descent, and the scores against core-time and against each parameter.

function originOf(name) {
  const trial = sweep.search?.trials.find((each) => each.name === name);
  return trial?.change ? `It is ${trial.parent ?? "a starting body"} with ${trial.change}.` : null;
}

function showDescent({ task, descent, trials, measures, finalists }) {
  byId("descent").hidden = !descent.length;
  const ranking = sweep.rankings.find((each) => each.task === task);
  const card = ({ name, change, values }) => {
    const [row, fresh] = [ranking.rows, finalists].map((all) => all.find((each) => each.name === name));
    const figures = [
      values && `${amountText(scoreText(values[0]), measures[0])} as a trial`,
      fresh && `${amountText(scoreText(fresh.values[0]), measures[0])} on fresh seeds`,
      row?.metrics.mass && amountText(scoreText(row.metrics.mass), ["mass", ranking.units.mass]),
    ];
    return element(
      "li",
      { onclick: () => row && showDetail(ranking, row) },
      row?.picture && element("img", { src: row.picture, alt: name }),
      element("button", { className: "name" }, name),
      paragraph(change ? `With ${change}` : "A starting body"),
      ...figures.filter(Boolean).map((text) => element("div", { className: "muted" }, text)),
    );
  };
  byId("ancestors").append(...descent.flatMap((name) => trials.filter((each) => each.name === name)).map(card));
}

function showSearch({ ranges, measures, wanted, rejected, trials, lines, finalists, leader, sure, inherits, descent }) {
  for (const note of document.querySelectorAll(".inherits")) note.hidden = !inherits;
  byId("search").hidden = false;
  const refused = rejected ? ` Bodies that were rejected untrained: ${rejected}.` : "";
  const progress = `${trials.length} of ${plural(wanted, "trial")} ended.${refused}`;
  // The line of descent has a section of its own.
  const isAncestor = (line) => descent.some((name) => line?.startsWith(`  ${name}: `));
  const own = lines.filter((line, place) => place && !isAncestor(line) && !isAncestor(lines[place + 1]));
  byId("search-lines").append(...[progress, ...own].map(paragraph));
  const total = trials.reduce((sum, trial) => sum + trial.core_seconds, 0);
  const [timeUnit, unitSeconds] = total < 300 ? ["seconds", 1] : total < 18000 ? ["minutes", 60] : ["hours", 3600];
  let [time, best] = [0, null];
  for (const trial of trials) {
    time += trial.core_seconds / unitSeconds;
    if (trial.values) best = Math.max(best ?? -Infinity, trial.values[0]);
    Object.assign(trial, { time, best });
  }
  const named = new Map(trials.map((trial) => [trial.name, trial]));
  const again = finalists.filter(({ name }) => named.has(name)).map((each) => ({ ...named.get(each.name), ...each }));
  const standing = `${plain(leader ?? "")} ${sure ? "wins" : "leads"}, on fresh seeds`;
  const diamond = { color: "#0f172a", size: 9, symbol: "diamond" };
  const kinds = [
    ["stopped early", trials.filter((trial) => trial.state === "stopped"), { color: "#b6c0cf", size: 7 }],
    ["trials", trials.filter((trial) => trial.state === "scored"), { color: COLOURS[0], size: 7 }],
    ["finalists, on fresh seeds", again.filter(({ name }) => name !== leader), diamond],
    [standing, again.filter(({ name }) => name === leader), { color: "#dc2626", size: 14, symbol: "star" }],
  ].filter(([, own]) => own.length);
  const score = (trial, objective) => (trial.values ?? trial.early_values)?.[objective];
  const points = (x, objective = 0) =>
    kinds.map(([name, own, marker]) => ({
      name,
      marker,
      mode: "markers",
      x: own.map(x),
      y: own.map((trial) => score(trial, objective)),
      text: own.map((trial) => plain(trial.name)),
      error_y: {
        visible: !objective && "margin" in own[0],
        array: own.map((trial) => trial.margin),
        color: marker.color,
        thickness: 1,
      },
    }));
  const chart = (id, traces, title, more = {}, objective = 0) => {
    const yaxis = { ...AXIS, title: { text: plain(withUnit(...measures[objective])) } };
    const isMain = id === "search-best";
    const layout = { height: isMain ? 380 : 280, hovermode: "closest", showlegend: isMain, yaxis };
    const holder = byId(id).appendChild(element("div"));
    const xaxis = { ...AXIS, title: { text: plain(title) }, ...more };
    return () => plot(holder, traces, { ...layout, xaxis }, "No trial has a score yet.");
  };
  const bestSoFar = {
    name: "best trial so far",
    x: trials.map((trial) => trial.time),
    y: trials.map((trial) => trial.best),
    mode: "lines",
    line: { shape: "hv", color: COLOURS[1] },
  };
  const charts = [chart("search-best", [bestSoFar, ...points((trial) => trial.time)], `core-${timeUnit}`)];
  if (measures[1]) {
    const traces = points((trial) => score(trial, 0), 1);
    charts.push(chart("search-parameters", traces, withUnit(...measures[0]), {}, 1));
  }
  for (const [name, range] of Object.entries(ranges)) {
    const isRange = range.includes(":") && !range.includes(",");
    const x = (trial) => (isRange ? trial.parameters[name] : plain(`${trial.parameters[name]}`));
    const type = isRange ? (range.endsWith(":log") ? "log" : "linear") : "category";
    const categoryarray = isRange ? undefined : [...new Set(trials.map(x))].sort(inNameOrder);
    charts.push(chart("search-parameters", points(x), name, { type, categoryarray }));
  }
  // Only once all are in place is the width of each known.
  for (const draw of charts) draw();
}
