// Any metric or tag against any other.

function quantitiesOf(ranking) {
  const quantities = new Map([[titleOf(ranking, ranking.measure), (row) => row.score]]);
  const add = (name, value) => quantities.has(name) || quantities.set(name, value);
  for (const task in ranking.tasks) add(taskTitle(ranking, task), (row) => row.taskScores[task]);
  for (const row of ranking.rows) {
    for (const name in row.metrics) add(titleOf(ranking, name), (each) => each.metrics[name]);
    for (const name in row.tags) add(`tags.${name}`, (each) => each.tags[name]);
  }
  for (const name in SCORE_COLUMNS) {
    if (ranking.rows.some((row) => row[name] !== null)) add(titleOf(ranking, name), (row) => row[name]);
  }
  return quantities;
}

function showScatter(ranking, wanted) {
  const [quantities, chart] = [quantitiesOf(ranking), byId("scatter")];
  const names = [...quantities.keys()];
  const draw = () => {
    const [x, y] = ["x", "y"].map((axis) => quantities.get(byId(`scatter-${axis}`).value));
    const safe = (value) => (typeof value === "string" ? plain(value) : value);
    const trace = (name, rows, marker, visible) => ({
      name,
      marker,
      visible,
      mode: "markers",
      x: rows.map(x).map(safe),
      y: rows.map(y).map(safe),
      text: rows.map((row) => plain(row.label)),
      customdata: rows.map((row) => ranking.rows.indexOf(row)),
      hovertemplate: "%{text}<br>%{x}, %{y}<extra></extra>",
    });
    const rows = ranking.rows.filter((row) => x(row) != null && y(row) != null);
    const [sound, barred] = [false, true].map((wanted) => rows.filter((row) => row.barring.length > 0 === wanted));
    const traces = [
      trace("robots", sound, { color: COLOURS[0], size: 9, opacity: 0.75 }, true),
      trace("may not win", barred, { color: "#dc2626", size: 9, symbol: "x" }, sound.length ? "legendonly" : true),
    ].filter((each) => each.x.length);
    const axis = (id) => ({ ...AXIS, title: { text: plain(byId(id).value) } });
    const layout = { height: 380, hovermode: "closest", xaxis: axis("scatter-x"), yaxis: axis("scatter-y") };
    plot(chart, traces, layout, "No robot has both.");
    chart.removeAllListeners?.("plotly_click");
    chart.on?.("plotly_click", ({ points }) => showDetail(ranking, ranking.rows[points[0].customdata]));
  };
  const usual = { x: names.find((name) => name.startsWith("tags.")) ?? names[1] ?? names[0], y: names[0] };
  for (const axis of ["x", "y"]) {
    const menu = byId(`scatter-${axis}`);
    const chosen = [wanted?.[axis], menu.value, usual[axis]].find((name) => quantities.has(name));
    menu.replaceChildren(...names.map((name) => element("option", { value: name }, name)));
    Object.assign(menu, { value: chosen, onchange: draw });
  }
  draw();
}
