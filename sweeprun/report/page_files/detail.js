// One robot in full, and two in motion side by side.

function showDetail(ranking, row) {
  const margin = row.margin === null ? "" : ` ${intervalText(row)}`;
  const score = row.score === null ? "No score" : `${ranking.measure} ${scoreText(row.score)}${margin} ${ranking.unit}`;
  const numbers = [
    ...Object.entries(row.taskScores),
    ...Object.entries(row.metrics).map(([name, value]) => [withUnit(name, ranking.units[name]), value]),
    ...Object.keys(SCORE_COLUMNS)
      .filter((name) => !(name in row.metrics))
      .map((name) => [withUnit(name, ranking.units[name]), row[name]]),
    ...Object.entries(row.tags).map(([name, value]) => [`tags.${name}`, value]),
    ...Object.entries(row.varied),
  ].filter(([, value]) => value !== null);
  const pictures = [row.picture, row.clip].filter(Boolean).map((src) => element("img", { src, alt: row.name }));
  const titles = ["seed", "status", ranking.tasks.length ? "score" : ranking.measure, "counts", "steps", "files"];
  const heading = element("tr", {}, ...titles.map((title) => element("th", { className: "text" }, title)));
  const part = (title, ...content) => (content.length ? [element("h3", {}, title), ...content] : []);
  byId("detail-name").textContent = [row.rank && `${row.rank}.`, [row.name, ...row.otherNames].join(" = ")]
    .filter(Boolean)
    .join(" ");
  const content = element(
    "div",
    {},
    element("p", {}, element("b", {}, `${score} `), ...marks(row), ...row.flags.map((flag) => badge("note", flag))),
    ...row.reasons.map((reason) => element("p", { className: "problem" }, reason)),
    element("div", { className: "pair" }, ...pictures),
    ...part("Warnings", ...row.warnings.map(paragraph)),
    ...part(
      row.runs.length > 1 && row.seeds.length ? `Means over the ${seedsText(row)} that its score is from` : "Numbers",
      ...(numbers.length ? [facts(numbers.map(([name, value]) => [name, valueText(value)]))] : []),
    ),
    ...part("Seeds", element("div", { className: "scrolls" }, element("table", {}, heading, ...row.runs.map(runLine)))),
    ...(Object.keys(row.commands).length ? [paragraph("Run these in the folder that holds this report.")] : []),
    ...Object.entries(row.commands).flatMap(([title, command]) => part(title, commandBox(command))),
  );
  byId("detail-content").replaceChildren(content);
  byId("detail").showModal();
  byId("detail").scrollTop = 0;
}

function runLine(run) {
  const links = Object.entries(run.files).flatMap(([name, path]) => [element("a", { href: `./${path}` }, name), " "]);
  const seed = [run.task, `seed ${run.seed}`, run.fresh && "fresh"].filter(Boolean).join(", ");
  const figures = [scoreText(run.score), run.counts ? "yes" : "no", countText(run.steps)].map((figure) => [figure]);
  const cells = [[seed], [badge(run.status, run.status)], ...figures, links];
  return element("tr", {}, ...cells.map((cell) => element("td", { className: "text" }, ...cell)));
}

function showClips(ranking) {
  const filmed = ranking.rows.filter((row) => row.clip);
  byId("motion").hidden = !filmed.length;
  const players = filmed.slice(0, 2).map((_, place) => {
    const menu = element("select", { ariaLabel: `Robot ${place + 1}`, autocomplete: "off" });
    menu.append(...filmed.map((row) => element("option", {}, `${row.rank ?? "-"}. ${row.label}`)));
    menu.selectedIndex = place;
    return { menu, image: element("img") };
  });
  // A new address starts an animation afresh, so the two begin together.
  const play = () => {
    for (const { menu, image } of players) {
      const { clip, name } = filmed[menu.selectedIndex];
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
  byId("clips").replaceChildren(...players.map(({ menu, image }) => element("div", {}, menu, image)));
  play();
}
