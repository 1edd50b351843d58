// What a robot's joints and feet bore.

function showLoads(ranking) {
  const measured = ranking.rows.filter((row) => row.loads);
  byId("loads").hidden = !measured.length;
  const menu = byId("loads-robot");
  menu.replaceChildren(...measured.map((row) => element("option", {}, `${row.rank ?? "-"}. ${row.label}`)));
  menu.onchange = () => {
    const row = measured[menu.selectedIndex];
    const episodes = `They are the worst in ${plural(row.loads.episodes, "episode")} of its evaluation.`;
    byId("loads-run").textContent = `These are of ${shownRun(ranking, row)} ${episodes}`;
    drawLoads(row.loads);
  };
  if (measured.length) menu.onchange();
}

function drawLoads({ joints, feet, conclusions }) {
  byId("loads-words").replaceChildren(...conclusions.map(paragraph));
  for (const chart of byId("loads-joints").children) Plotly.purge(chart);
  byId("loads-joints").replaceChildren(...joints.map(() => element("div")));
  const along = (pairs) => ({ x: pairs.map(([speed]) => speed), y: pairs.map(([, torque]) => torque) });
  joints.forEach((joint, index) => {
    const traces = [
      { ...along(joint.points), name: "used", mode: "markers", marker: { color: COLOURS[0], size: 3, opacity: 0.5 } },
      { ...along(joint.curve), name: "the motor's limit", mode: "lines", line: { color: "#dc2626", width: 1.5 } },
    ];
    if (joint.continuous_torque) {
      const level = joint.curve.map(([speed]) => [speed, joint.continuous_torque]);
      traces.push({ ...along(level), name: "continuous", mode: "lines", line: { color: COLOURS[1], dash: "dash" } });
    }
    const xaxis = { ...AXIS, title: { text: `${shortened(joint.name)}, rad/s`, font: { size: 12 } } };
    const yaxis = { ...AXIS, title: { text: "N m" }, rangemode: "tozero" };
    plot(byId("loads-joints").children[index], traces, { height: 190, showlegend: false, xaxis, yaxis });
  });
  const bars = feet.map(({ footfalls }, lane) => ({
    x: footfalls.flatMap(([down, up]) => [down, up, null]),
    y: footfalls.flatMap(() => [lane, lane, null]),
    mode: "lines",
    hoverinfo: "x",
    line: { color: COLOURS[0], width: 14 },
  }));
  const names = feet.map(({ name }) => name);
  const xaxis = { ...AXIS, title: { text: "on the ground, s" } };
  const layout = { height: 70 + 24 * feet.length, showlegend: false, xaxis, yaxis: lanes(names, 24) };
  plot(byId("loads-feet"), bars, layout, "It has no feet.");
}
