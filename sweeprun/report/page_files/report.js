// Fills the page from its data.

const sweep = JSON.parse(byId("data").textContent);

for (const row of sweep.rankings.flatMap((ranking) => ranking.rows))
  row.label = [row.name, ...Object.entries(row.varied).map(([name, value]) => `${name}=${value}`)].join(" ");

const boards = new Map();
let board = null;

// A browser may load the page afresh on the way back from a file. This place in its history knows how it was left.
const left = history.state ?? {};

function remember() {
  if (!board) return;
  const states = Object.fromEntries([...boards].map(([ranking, each]) => [ranking.task, each.state]));
  const scatter = { x: byId("scatter-x").value, y: byId("scatter-y").value };
  const opened = byId("detail").open && byId("detail").dataset.robot;
  history.replaceState({ boards: { ...left.boards, ...states }, filter: byId("filter").value, scatter, opened }, "");
}

function headline(ranking, index) {
  const { text, winner } = ranking.verdict;
  const words = winner === null ? [text] : [element("b", {}, winner), text.slice(winner.length)];
  const onclick = () => (location.hash = `task-${index + 1}`);
  const title = sweep.rankings.length > 1 && element("button", { className: "task", onclick }, ranking.task);
  const show = () => {
    if (board.ranking !== ranking) history.pushState(null, "", `#task-${index + 1}`);
    showRanking();
  };
  const verdict = element("p", { className: "verdict" }, sweep.live && "So far: ", ...words);
  return element("div", { className: "headline" }, title, verdict, stressSummary(ranking, show));
}

// The address alone says which task is shown, so Back and Reload cannot leave the page in two minds.
function showRanking() {
  const index = Math.min(sweep.rankings.length, Number(location.hash.match(/^#task-([1-9]\d*)$/)?.[1] ?? 1)) - 1;
  const ranking = sweep.rankings[index];
  byId("detail").close();
  byId("why").hidden = !ranking.rows.some((row) => row.stage === "finalist");
  const onChoice = (chosen) => {
    drawCurves(chosen, ranking);
    drawTimeSplit(sweep.timeSplit, chosen);
  };
  if (!boards.has(ranking)) {
    boards.set(ranking, new Leaderboard(ranking, sweep.search?.parameters ?? [], onChoice));
    if (left.boards?.[ranking.task]) boards.get(ranking).state = left.boards[ranking.task];
  }
  const isFirst = !board;
  if (board) boards.get(ranking).follow(board);
  board = boards.get(ranking);
  const measure = `${titleOf(ranking, ranking.measure)}, ${ranking.lowestWins ? "lowest" : "highest"} first`;
  byId("ranked-by").textContent = `Ranked by ${measure}. Click a robot for its gait, numbers, warnings and files.`;
  byId("curves-differ").hidden = ranking.measure === "eprewmean";
  [...byId("verdict").children].forEach((each, place) => (each.ariaCurrent = `${place === index}`));
  for (const each of document.querySelectorAll(".of-task"))
    each.textContent = sweep.rankings.length > 1 ? ranking.task : "";
  byId("notes").replaceChildren(...[...ranking.notes, ...sweep.notices].map(paragraph));
  byId("settings").replaceChildren(valuesByName(ranking.settings));
  board.draw();
  onChoice(board.chosen);
  showClips(ranking);
  showStress(ranking);
  showLoads(ranking);
  showScatter(ranking, isFirst && left.scatter);
  const opened = isFirst && ranking.rows.find((row) => row.label === left.opened);
  if (opened) showDetail(ranking, opened);
  remember();
}

const valuesByName = (table) => facts(Object.entries(table).map(([name, values]) => [name, values.join(" | ")]));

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

function launchCommand([[folder, way], command]) {
  const from = way ? ". This goes there from the folder that holds this report:" : ":";
  const rest = way === "." ? ", which holds this report:" : from;
  const where = element("p", {}, "It was run in the folder ", element("b", {}, folder), rest);
  return [where, commandBox(way && way !== "." ? `cd ${way} && ${command}` : command)];
}

function showHeader() {
  const written = new Date(sweep.time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const goal = sweep.etaIsForRung ? "the next rung" : "its end";
  const rest = sweep.eta === null ? "" : `, about ${durationText(sweep.eta)} before ${goal}`;
  const task = sweep.rankings.length === 1 ? `${sweep.rankings[0].task} · ` : "";
  document.title = `${sweep.title} · sweeprun`;
  byId("title").textContent = sweep.title;
  byId("written").textContent = `${task}written ${written}${sweep.live ? ` while the sweep was running${rest}` : ""}`;
  const counts = Object.entries(sweep.counts);
  byId("counts").append(...counts.map(([status, count]) => badge(status, `${count.toLocaleString("en")} ${status}`)));
}

showHeader();
byId("commands").append(...sweep.commands.flatMap(launchCommand));
byId("versions").append(valuesByName(sweep.versions));
for (const runs of sweep.failures) byId("failures").append(failureGroup(runs));
if (!sweep.failures.length) byId("failures").append(paragraph("None."));
byId("several").textContent =
  sweep.rankings.length > 1 ? `${sweep.rankings.length} rankings. Choose one to see it below.` : "";
byId("verdict").append(...sweep.rankings.map(headline));
byId("filter").value = left.filter ?? "";
for (const event of ["click", "input", "change"]) addEventListener(event, remember);
byId("detail").onclose = remember;
byId("filter").oninput = () => board.draw(0);
byId("previous").onclick = () => board.draw(board.page - 1);
byId("next").onclick = () => board.draw(board.page + 1);
byId("choose-page").onclick = () => board.chooseOnly(board.shown);
byId("choose-none").onclick = () => board.chooseOnly([]);
byId("detail-close").onclick = () => byId("detail").close();
byId("detail").addEventListener("click", ({ target }) => target === byId("detail") && byId("detail").close());
if (sweep.rankings.length) {
  addEventListener("hashchange", showRanking);
  showRanking();
} else {
  byId("verdict").append(...["This folder lists no runs.", ...sweep.notices].map(paragraph));
}
if (sweep.search) {
  showDescent(sweep.search);
  showSearch(sweep.search);
}
drawTimeline(sweep.timeline);
