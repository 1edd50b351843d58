// One robot in full, and two in motion side by side.

function showDetail(ranking, row) {
  const margin = row.margin === null ? "" : ` ${intervalText(row)}`;
  const score = row.score === null ? "No score" : amountText(scoreText(row.score) + margin, measureOf(ranking));
  const numbers = [
    ...Object.entries(row.taskScores).map(([task, value]) => [taskTitle(ranking, task), value]),
    ...Object.entries(row.metrics).map(([name, value]) => [titleOf(ranking, name), value]),
    ...Object.keys(SCORE_COLUMNS)
      .filter((name) => !(name in row.metrics))
      .map((name) => [titleOf(ranking, name), row[name]]),
    ...Object.entries(row.tags).map(([name, value]) => [`tags.${name}`, value]),
    ...Object.entries(row.varied),
  ].filter(([, value]) => value !== null);
  const pictures = [row.picture, row.clip].filter(Boolean).map((src) => element("img", { src, alt: row.name }));
  const measure = Object.keys(ranking.tasks).length ? "score" : titleOf(ranking, ranking.measure);
  const heading = runCells("th", ["seed", "status", measure, "counts", "steps", "files"]);
  const runs = element("table", {}, heading, ...row.runs.map((run) => runLine(ranking, run)));
  const part = (title, ...content) => (content.length ? [element("h3", {}, title), ...content] : []);
  byId("detail-name").textContent = [row.rank && `${row.rank}.`, [row.name, ...row.otherNames].join(" = ")]
    .filter(Boolean)
    .join(" ");
  const content = element(
    "div",
    {},
    element("p", {}, element("b", {}, `${score} `), ...marks(row), ...row.flags.map((flag) => badge("note", flag))),
    ...row.reasons.map((reason) => element("p", { className: "problem" }, reason)),
    ...[row.why, originOf(row.name)].filter(Boolean).map(paragraph),
    element("div", { className: "pair" }, ...pictures),
    row.clip && element("p", { className: "muted" }, `In motion: ${shownRun(ranking, row)}`),
    ...part("Warnings", ...row.warnings.map(paragraph)),
    ...part(
      row.runs.length > 1 && row.seeds.length ? `Means over the ${seedsText(row)} that its score is from` : "Numbers",
      ...(numbers.length ? [facts(numbers.map(([name, value]) => [name, valueText(value)]))] : []),
    ),
    ...part("Seeds", element("div", { className: "scrolls" }, runs)),
    ...(Object.keys(row.commands).length ? [paragraph("Run these in the folder that holds this report.")] : []),
    ...Object.entries(row.commands).flatMap(([title, command]) => part(title, commandBox(command))),
  );
  byId("detail-content").replaceChildren(content);
  byId("detail").dataset.robot = row.label;
  byId("detail").showModal();
  byId("detail").scrollTop = 0;
}

// A phone has no room for the steps.
function runCells(tag, cells) {
  const cell = (content, place) => element(tag, { className: `text ${place === 4 ? "medium" : ""}` }, content);
  return element("tr", {}, ...cells.map(cell));
}

const runScore = (ranking, run) => amountText(scoreText(run.score), measureOf(ranking, run.task));

// A clip and the loads are of one run, where the leaderboard has the mean of several.
function shownRun(ranking, row) {
  const [run, counted] = [row.runs[row.shown], row.runs.filter((each) => each.counts).length];
  const which = counted > 1 && run.counts ? `, the best of the ${counted} runs that its score is from` : "";
  const score = run.score === null ? "no score" : runScore(ranking, run);
  return `${run.fresh ? "fresh " : ""}seed ${run.seed}${run.task ? ` on ${run.task}` : ""}${which}, with ${score}.`;
}

function runLine(ranking, run) {
  const links = Object.entries(run.files).flatMap(([name, path]) => [element("a", { href: `./${path}` }, name), " "]);
  const seed = [run.task, `seed ${run.seed}`, run.fresh && "fresh"].filter(Boolean).join(", ");
  const score = ranking.tasks[run.task] && run.score !== null ? runScore(ranking, run) : scoreText(run.score);
  const figures = [score, run.counts ? "yes" : "no", countText(run.steps)];
  return runCells("td", [seed, badge(run.status, run.status), ...figures, element("span", {}, ...links)]);
}

function showClips(ranking) {
  const filmed = ranking.rows.filter((row) => row.clip);
  byId("motion").hidden = !filmed.length;
  const players = filmed.slice(0, 2).map((_, place) => {
    const menu = element("select", { ariaLabel: `Robot ${place + 1}`, autocomplete: "off" });
    menu.append(...filmed.map((row) => element("option", {}, `${row.rank ?? "-"}. ${row.label}`)));
    menu.selectedIndex = place;
    return { menu, image: element("img"), caption: element("p", { className: "muted" }) };
  });
  // A new address starts an animation afresh, so the two begin together.
  const play = () => {
    for (const { menu, image, caption } of players) {
      const { clip, name } = filmed[menu.selectedIndex];
      caption.textContent = `This is ${shownRun(ranking, filmed[menu.selectedIndex])}`;
      const bytes = Uint8Array.from(atob(clip.split(",")[1]), (character) => character.charCodeAt(0));
      URL.revokeObjectURL(image.src);
      Object.assign(image, {
        alt: `${name} in motion`,
        src: URL.createObjectURL(new Blob([bytes], { type: "image/webp" })),
      });
    }
  };
  for (const { menu } of players) menu.onchange = play;
  byId("replay").onclick = play;
  byId("clips").replaceChildren(...players.map((parts) => element("div", {}, ...Object.values(parts))));
  play();
}
