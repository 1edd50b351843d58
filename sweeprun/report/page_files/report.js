// Fills the page from its data.

const sweep = JSON.parse(byId("data").textContent);

function verdict({ rows }) {
  const [best, ...others] = rows.filter((row) => row.rank !== null);
  if (!best) return [`No run has a value for ${sweep.rankBy}${sweep.live ? " yet" : ""}.`];
  const margin = best.margin === null ? "" : ` ± ${scoreText(best.margin)}`;
  const tied = others.filter((row) => row.tied);
  const sentences = [` leads${sweep.live ? " so far" : ""} with ${sweep.rankBy} ${scoreText(best.score)}${margin}.`];
  if (tied.length) {
    const who = tied.length > 3 ? plural(tied.length, "other robot") : tied.map((row) => row.name).join(", ");
    sentences.push(`The lead may be luck: Welch's t-test at 5% cannot tell it from ${who}.`);
  } else if (others.length && (best.margin === null || others[0].margin === null)) {
    sentences.push("One seed cannot show whether the lead is real.");
  } else if (others.length && !others[0].statuses.stopped && others[0].score < best.score) {
    sentences.push(`Its lead over ${others[0].name} holds in Welch's t-test at 5%.`);
  }
  if (best.warnings.length) sentences.push(`Mind its ${plural(best.warnings.length, "warning")}.`);
  return [element("b", {}, best.name), sentences.join(" ")];
}

function showRanking(ranking) {
  const onChoice = (chosen) => {
    drawCurves(chosen);
    drawTimeSplit(sweep.timeSplit, chosen);
  };
  const board = new Leaderboard(ranking, sweep.rankBy, onChoice);
  byId("verdict").replaceChildren(...verdict(ranking));
  byId("notes").replaceChildren(...[...ranking.notes, ...sweep.notices].map(paragraph));
  byId("filter").oninput = () => board.draw(0);
  byId("previous").onclick = () => board.draw(board.page - 1);
  byId("next").onclick = () => board.draw(board.page + 1);
  byId("choose-page").onclick = () => board.chooseOnly(board.shown);
  byId("choose-none").onclick = () => board.chooseOnly([]);
  board.draw();
  onChoice(board.chosen);
}

function failureGroup(runs) {
  const { name, status, reason } = runs[0];
  const robots = new Set(runs.map((run) => run.name)).size;
  const who = element("b", {}, robots > 1 ? `${name} and ${robots - 1} more: ` : `${name}: `);
  const list = element("ul");
  const ownReason = (run) => (run.reason === reason ? "" : `: ${run.reason}`);
  const item = (run) => element("li", {}, `${run.name}, seed ${run.seed}${ownReason(run)}`);
  const ontoggle = () => list.childElementCount || runs.forEach((run) => list.append(item(run)));
  const summary = element("summary", {}, badge(status, `${runs.length} ${status}`), who, reason);
  return element("details", { ontoggle }, summary, list);
}

function showHeader() {
  const written = new Date(sweep.time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const goal = sweep.etaIsForRung ? "the next rung" : "its end";
  const left = sweep.eta === null ? "" : `, about ${durationText(sweep.eta)} before ${goal}`;
  const task = sweep.rankings.length === 1 ? `${sweep.rankings[0].task} · ` : "";
  document.title = `${sweep.title} · sweeprun`;
  byId("title").textContent = sweep.title;
  byId("written").textContent = `${task}written ${written}${sweep.live ? ` while the sweep was running${left}` : ""}`;
  const counts = Object.entries(sweep.counts);
  byId("counts").append(...counts.map(([status, count]) => badge(status, `${count.toLocaleString("en")} ${status}`)));
}

function showSetup() {
  for (const command of sweep.commands) byId("commands").append(element("pre", {}, command));
  for (const id of ["settings", "versions"]) {
    for (const [name, values] of Object.entries(sweep[id])) {
      byId(id).append(element("div", {}, element("dt", {}, name), element("dd", {}, values.join(" | "))));
    }
  }
}

showHeader();
showSetup();
for (const runs of sweep.failures) byId("failures").append(failureGroup(runs));
if (!sweep.failures.length) byId("failures").append(paragraph("None."));
byId("task").append(...sweep.rankings.map((ranking) => element("option", {}, ranking.task)));
byId("task").hidden = sweep.rankings.length < 2;
byId("task").onchange = () => showRanking(sweep.rankings[byId("task").selectedIndex]);
showRanking(sweep.rankings[0] ?? { rows: [], varied: [], notes: [] });
drawTimeline(sweep.timeline);
