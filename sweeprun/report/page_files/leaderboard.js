// The table. Only one page of rows is ever in the document, which keeps a large sweep quick.

const PAGE_SIZE = 25;
const COLOURS = [
  "#2563eb",
  "#ea580c",
  "#059669",
  "#9333ea",
  "#dc2626",
  "#0891b2",
  "#a16207",
  "#db2777",
  "#4d7c0f",
  "#475569",
];
// Past those, hues step by the golden angle, so that no two curves share one.
const colourAt = (index) =>
  COLOURS[index] ?? `hsl(${Math.round(index * 137.5) % 360}, 65%, ${[30, 58, 44][index % 3]}%)`;
// Under the names that the warnings use.
const SCORE_COLUMNS = {
  eprewmean: "Mean return of the last training episodes, 100 by default",
  recent_return: "Mean return of the last 10 training episodes",
  eval_mean: "Mean return of the deterministic episodes after training",
  distance: "Metres covered in those episodes",
  zero_action_return: "What doing nothing scores",
};
// By a robot's name, so that it keeps its colour from one task to the next.
const coloursGiven = new Map();
const inNameOrder = new Intl.Collator("en", { numeric: true }).compare;

class Leaderboard {
  constructor(ranking, parameters, onChoice) {
    Object.assign(this, { ranking, rows: ranking.rows, onChoice, page: 0, chosen: new Map() });
    const ends = this.rows.flatMap((row) => (isOnScale(row) ? [...row.scores, row.score] : []));
    this.scale = [ends.reduce((a, b) => Math.min(a, b), 0), ends.reduce((a, b) => Math.max(a, b), 0)];
    this.columns = this.makeColumns(ranking, parameters);
    this.order = { column: this.columns[1], sign: 1 };
    this.rows
      .filter((row) => row.curve && !row.barring.length)
      .slice(0, 5)
      .forEach((row) => this.choose(row, true));
  }

  makeColumns(ranking, parameters) {
    const any = (key) => this.rows.some((row) => row[key] !== null);
    // `needs` is the class of screen on which a column has room.
    const numberColumn = (name, value, needs, tag = "span") => ({
      title: titleOf(ranking, name),
      help: SCORE_COLUMNS[name],
      value,
      needs,
      cell: (row) => element(tag, {}, scoreText(value(row))),
    });
    const settingColumn = (name) => {
      const value = (row) => row.varied[name];
      return { title: name, value, cell: value, needs: "medium" };
    };
    const parameterColumn = (name) => {
      const value = (row) => row.tags[name] ?? null;
      return { title: name, value, cell: (row) => parameterText(value(row)), needs: "medium" };
    };
    const varied = parameters.filter((name) => this.rows.some((row) => name in row.tags));
    const tasks = Object.keys(ranking.tasks);
    // The tasks or a search's parameters take their room.
    const hasRoom = !tasks.length && varied.length < 3;
    const others = Object.keys(SCORE_COLUMNS).filter((name) => hasRoom && name !== ranking.measure && any(name));
    const otherColumn = (name, place) =>
      numberColumn(name, (row) => row[name], name === "distance" || !place ? "wide" : "widest");
    return [
      { cell: (row) => this.checkbox(row) },
      { title: "#", ascending: true, value: (row) => row.rank, cell: (row) => `${row.rank ?? ""}` },
      any("picture") && {
        needs: "medium",
        cell: (row) => row.picture && element("img", { src: row.picture, alt: "" }),
      },
      { title: "robot", text: true, ascending: true, value: (row) => row.name, cell: nameCell },
      ...ranking.varied.filter((name) => name !== "steps").map(settingColumn),
      { ...numberColumn(ranking.measure, (row) => row.score, "", "b"), ascending: ranking.lowestWins },
      any("margin") && {
        title: "95% CI",
        help: "Student's t interval of the mean over the seeds that count. A finalist's is at least as wide as all the finalists' spread gives",
        needs: "medium",
        value: (row) => row.margin,
        cell: (row) => intervalText(row),
      },
      any("stage") && {
        title: "from",
        help: "The seeds that its numbers are from",
        text: true,
        needs: "medium",
        value: (row) => row.seeds.length,
        cell: (row) => element("span", { className: "seeds" }, seedsText(row)),
      },
      { needs: "wide", cell: (row) => this.intervalPlot(row) },
      ...tasks.map((task) => ({
        ...numberColumn(task, (row) => row.taskScores[task], "medium"),
        title: taskTitle(ranking, task),
      })),
      ...varied.map(parameterColumn),
      ...others.map(otherColumn),
      { title: "steps", needs: "wide", value: (row) => row.steps, cell: (row) => countText(row.steps) },
      {
        title: "status",
        text: true,
        needs: "medium",
        value: (row) => Object.keys(row.statuses).join(),
        cell: statusCell,
      },
    ].filter(Boolean);
  }

  // What the reader sorted by and ticked on another task holds here too, as far as it can.
  follow(other) {
    const column = this.columns.find(({ title }) => title === other.order.column.title);
    if (column && other.isSorted) Object.assign(this, { order: { column, sign: other.order.sign }, isSorted: true });
    if (!other.isTicked) return;
    const ticked = new Set([...other.chosen.keys()].map((row) => row.name));
    const shared = new Set(other.rows.map((row) => row.name));
    for (const row of this.rows) if (row.curve && shared.has(row.name)) this.choose(row, ticked.has(row.name));
  }

  // What the reader has made of it, by names that hold if the report is written again.
  get state() {
    const ticked = this.isTicked && [...this.chosen.keys()].map((row) => row.label);
    return { ticked, order: this.isSorted && [this.order.column.title, this.order.sign], page: this.page };
  }

  set state({ ticked, order, page }) {
    const column = order && this.columns.find(({ title }) => title === order[0]);
    if (column) Object.assign(this, { order: { column, sign: order[1] }, isSorted: true });
    Object.assign(this, { page, isTicked: Boolean(ticked) });
    if (ticked) for (const row of this.rows) this.choose(row, row.curve && ticked.includes(row.label));
  }

  choose(row, wanted) {
    if (!wanted) return this.chosen.delete(row);
    if (this.chosen.has(row)) return;
    const key = this.rows.some((other) => other !== row && other.name === row.name) ? row.label : row.name;
    if (!coloursGiven.has(key)) coloursGiven.set(key, colourAt(coloursGiven.size));
    this.chosen.set(row, coloursGiven.get(key));
  }

  chooseOnly(rows) {
    this.chosen.clear();
    this.isTicked = true;
    rows.filter((row) => row.curve).forEach((row) => this.choose(row, true));
    this.draw();
    this.onChoice(this.chosen);
  }

  checkbox(row) {
    const state = { checked: this.chosen.has(row), disabled: !row.curve };
    const box = element("input", { type: "checkbox", ariaLabel: `Compare ${row.name}`, ...state });
    box.style.accentColor = this.chosen.get(row) ?? "";
    box.onchange = () => {
      this.isTicked = true;
      this.choose(row, box.checked);
      box.style.accentColor = this.chosen.get(row) ?? "";
      this.onChoice(this.chosen);
    };
    return box;
  }

  intervalPlot(row) {
    if (!isOnScale(row)) return "";
    const [low, high] = this.scale;
    const percent = (value) => Math.min(100, Math.max(0, (100 * (value - low)) / (high - low || 1)));
    const mark = (className, from, to) => {
      const made = element("span", { className });
      made.style.left = `${percent(from)}%`;
      if (to !== undefined) made.style.width = `${percent(to) - percent(from)}%`;
      return made;
    };
    const seeds = row.scores.length > 1 ? row.scores.map((score) => mark("seed", score)) : [];
    const marks = [mark("zero", 0), mark("range", ...interval(row)), ...seeds, mark("mean", row.score)];
    return element("div", { className: "interval", title: `Seeds: ${row.scores.map(scoreText).join(", ")}` }, ...marks);
  }

  matching() {
    const { column, sign } = this.order;
    const compare = (first, second) => {
      const [a, b] = [column.value(first), column.value(second)];
      if (a === null || b === null) return (a === null) - (b === null); // last in either direction
      return sign * (Number.isNaN(a - b) ? inNameOrder(a, b) : a - b);
    };
    return this.rows.filter(matcher(byId("filter").value, this.rows)).sort(compare);
  }

  header(column) {
    const cell = element("th", { className: classOf(column) });
    if (!column.title) return cell;
    const isSorted = this.order.column === column;
    if (isSorted) cell.ariaSort = this.order.sign > 0 ? "ascending" : "descending";
    const onclick = () => {
      this.order = { column, sign: isSorted ? -this.order.sign : column.ascending ? 1 : -1 };
      this.isSorted = true;
      this.draw(0);
      byId("leaderboard").querySelector("th[aria-sort] button").focus();
    };
    cell.append(element("button", { onclick, title: column.help ?? "" }, column.title));
    return cell;
  }

  draw(page = this.page) {
    const [rows, table] = [this.matching(), byId("leaderboard")];
    this.page = page * PAGE_SIZE < rows.length ? page : 0;
    const first = this.page * PAGE_SIZE;
    this.shown = rows.slice(first, first + PAGE_SIZE);
    const cells = (row) => this.columns.map((c) => element("td", { className: classOf(c) }, c.cell(row)));
    table.tHead.replaceChildren(element("tr", {}, ...this.columns.map((column) => this.header(column))));
    const line = (row) => {
      const onclick = (event) => void (event.target.matches("input") || showDetail(this.ranking, row));
      return element("tr", { onclick, className: row.barring.length ? "barred" : "" }, ...cells(row));
    };
    table.tBodies[0].replaceChildren(...this.shown.map(line));
    const isPaged = rows.length > PAGE_SIZE;
    const range = isPaged ? `${first + 1} to ${first + this.shown.length} of ` : "";
    byId("shown").textContent = range + plural(rows.length, "robot");
    Object.assign(byId("previous"), { hidden: !isPaged, disabled: first === 0 });
    Object.assign(byId("next"), { hidden: !isPaged, disabled: first + PAGE_SIZE >= rows.length });
  }
}

const seedsText = (row) =>
  row.seeds.length ? plural(row.seeds.length, row.stage === "finalist" ? "fresh seed" : "seed") : "";
const parameterText = (value) => `${typeof value === "number" ? Number(value.toPrecision(4)) : (value ?? "")}`;
const interval = (row) => row.interval ?? [row.score, row.score];

// A mean rank's interval is lopsided, so it is given by its ends.
function intervalText(row) {
  if (row.margin === null) return "";
  const [low, high] = interval(row);
  const isEven = Math.abs(low + high - 2 * row.score) <= 1e-4 * (Math.abs(low) + Math.abs(high));
  return isEven ? `± ${scoreText(row.margin)}` : `(${scoreText(low)} to ${scoreText(high)})`;
}

// An exploit's score would squeeze all others into one point.
const isOnScale = (row) => row.score !== null && !row.barring.length;
const classOf = (column) => `${column.text ? "text" : ""} ${column.needs ?? ""}`;

function nameCell(row) {
  const name = element("button", { className: "name", title: row.robot }, row.name);
  const notes = row.warnings.length > 0 && badge("note", plural(row.warnings.length, "warning"));
  if (notes) notes.title = row.warnings.join("\n");
  const reason = row.score === null && element("span", { className: "reason" }, row.reasons[0]);
  const why = row.why && element("span", { className: "why muted" }, row.why);
  return element("div", {}, name, ...marks(row), notes, reason, why);
}

function marks(row) {
  return [
    ...row.barring.map((flag) => badge("serious", `${flag}: may not win`)),
    ...row.doubts.map((flag) => badge("doubt", flag)),
    row.stage && badge(row.stage === "finalist" ? "running" : "tied", row.stage),
    row.tied && badge("tied", "may equal the best"),
  ];
}

function statusCell(row) {
  const statuses = Object.entries(row.statuses);
  const isOneRun = statuses.length === 1 && statuses[0][1] === 1;
  return element("div", {}, ...statuses.map(([status, n]) => badge(status, isOneRun ? status : `${n} ${status}`)));
}
