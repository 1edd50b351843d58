// The table. Only one page of rows is ever in the document, which keeps a large sweep quick.

const PAGE_SIZE = 25;
const COLOURS = [
  "#2563eb", "#ea580c", "#059669", "#9333ea", "#dc2626", "#0891b2", "#a16207", "#db2777", "#4d7c0f", "#475569",
];
const SCORE_COLUMNS = {
  eprewmean: ["eprewmean", "Mean return of the last training episodes, 100 by default"],
  recent_return: ["recent", "Mean return of the last 10 training episodes"],
  eval_mean: ["eval", "Mean return of the deterministic episodes after training"],
  distance: ["distance", "Metres along x in those episodes"],
  zero_action_return: ["zero action", "What doing nothing scores"],
};
const inNameOrder = new Intl.Collator("en", { numeric: true }).compare;

class Leaderboard {
  constructor(ranking, rankBy, onChoice) {
    Object.assign(this, { rows: ranking.rows, onChoice, page: 0, chosen: new Map() });
    for (const row of this.rows) {
      const settings = Object.entries(row.varied).map(([name, value]) => `${name}=${value}`);
      row.label = [row.name, ...settings].join(" ");
      const words = [row.label, ...row.tags, ...Object.keys(row.statuses), ...row.warnings];
      row.searchText = words.join(" ").toLowerCase();
    }
    const ends = this.rows.flatMap((row) => (row.score === null ? [] : [...row.scores, ...interval(row)]));
    this.scale = [ends.reduce((a, b) => Math.min(a, b), 0), ends.reduce((a, b) => Math.max(a, b), 0)];
    this.columns = this.makeColumns(ranking, rankBy);
    this.order = { column: this.columns[1], sign: 1 };
    this.rows.filter((row) => row.curve).slice(0, 5).forEach((row) => this.choose(row, true));
  }

  makeColumns(ranking, rankBy) {
    const any = (key) => this.rows.some((row) => row[key] !== null);
    const scoreColumn = (name, key = name) => {
      const [title, help] = SCORE_COLUMNS[name];
      const cell = (row) => element(key === "score" ? "b" : "span", {}, scoreText(row[key]));
      return { title, help, value: (row) => row[key], cell };
    };
    const settingColumn = (name) => {
      const value = (row) => row.varied[name];
      return { title: name, value, cell: value };
    };
    const others = Object.keys(SCORE_COLUMNS).filter((name) => name !== rankBy && any(name));
    return [
      { cell: (row) => this.checkbox(row) },
      { title: "#", ascending: true, value: (row) => row.rank, cell: (row) => `${row.rank ?? ""}` },
      any("picture") && { cell: (row) => (row.picture ? element("img", { src: row.picture, alt: row.name }) : "") },
      { title: "robot", text: true, ascending: true, value: (row) => row.name, cell: nameCell },
      ...ranking.varied.filter((name) => name !== "steps").map(settingColumn),
      scoreColumn(rankBy, "score"),
      any("margin") && {
        title: "95% CI",
        help: "Student's t interval of the mean over seeds",
        value: (row) => row.margin,
        cell: (row) => (row.margin === null ? "" : `± ${scoreText(row.margin)}`),
      },
      { cell: (row) => this.intervalPlot(row) },
      ...others.map((name) => scoreColumn(name)),
      { title: "steps", value: (row) => row.steps, cell: (row) => countText(row.steps) },
      { title: "status", text: true, value: (row) => Object.keys(row.statuses).join(), cell: statusCell },
      this.rows.some((row) => row.warnings.length) && {
        title: "warnings",
        text: true,
        value: (row) => row.warnings.length,
        cell: warningsCell,
      },
    ].filter(Boolean);
  }

  choose(row, wanted) {
    if (!wanted) return this.chosen.delete(row);
    const taken = new Set(this.chosen.values());
    this.chosen.set(row, COLOURS.find((colour) => !taken.has(colour)) ?? COLOURS[this.chosen.size % COLOURS.length]);
  }

  chooseOnly(rows) {
    this.chosen.clear();
    rows.filter((row) => row.curve).forEach((row) => this.choose(row, true));
    this.draw();
    this.onChoice(this.chosen);
  }

  checkbox(row) {
    const state = { checked: this.chosen.has(row), disabled: !row.curve };
    const box = element("input", { type: "checkbox", ariaLabel: `Compare ${row.name}`, ...state });
    box.style.accentColor = this.chosen.get(row) ?? "";
    box.onchange = () => {
      this.choose(row, box.checked);
      box.style.accentColor = this.chosen.get(row) ?? "";
      this.onChoice(this.chosen);
    };
    return box;
  }

  intervalPlot(row) {
    if (row.score === null) return "";
    const [low, high] = this.scale;
    const percent = (value) => (100 * (value - low)) / (high - low || 1);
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
    const words = byId("filter").value.toLowerCase().split(/\s+/);
    const { column, sign } = this.order;
    const compare = (first, second) => {
      const [a, b] = [column.value(first), column.value(second)];
      if (a === null || b === null) return (a === null) - (b === null); // last in either direction
      return sign * (Number.isNaN(a - b) ? inNameOrder(a, b) : a - b);
    };
    return this.rows.filter((row) => words.every((word) => row.searchText.includes(word))).sort(compare);
  }

  header(column) {
    const cell = element("th", { className: column.text ? "text" : "" });
    if (!column.title) return cell;
    const isSorted = this.order.column === column;
    if (isSorted) cell.ariaSort = this.order.sign > 0 ? "ascending" : "descending";
    const onclick = () => {
      this.order = { column, sign: isSorted ? -this.order.sign : column.ascending ? 1 : -1 };
      this.draw(0);
    };
    cell.append(element("button", { onclick, title: column.help ?? "" }, column.title));
    return cell;
  }

  draw(page = this.page) {
    const [rows, table, first] = [this.matching(), byId("leaderboard"), page * PAGE_SIZE];
    this.page = page;
    this.shown = rows.slice(first, first + PAGE_SIZE);
    const cells = (row) => this.columns.map((c) => element("td", { className: c.text ? "text" : "" }, c.cell(row)));
    table.tHead.replaceChildren(element("tr", {}, ...this.columns.map((column) => this.header(column))));
    table.tBodies[0].replaceChildren(...this.shown.map((row) => element("tr", {}, ...cells(row))));
    const isPaged = rows.length > PAGE_SIZE;
    const range = isPaged ? `${first + 1} to ${first + this.shown.length} of ` : "";
    byId("shown").textContent = range + plural(rows.length, "robot");
    Object.assign(byId("previous"), { hidden: !isPaged, disabled: page === 0 });
    Object.assign(byId("next"), { hidden: !isPaged, disabled: first + PAGE_SIZE >= rows.length });
  }
}

const interval = (row) => [row.score - (row.margin ?? 0), row.score + (row.margin ?? 0)];

function nameCell(row) {
  const name = element("span", { className: "name", title: [row.robot, ...row.tags].join("\n") }, row.name);
  return element("div", {}, name, row.tied ? badge("tied", "may equal the best") : null);
}

function statusCell(row) {
  const statuses = Object.entries(row.statuses);
  const isOneRun = statuses.length === 1 && statuses[0][1] === 1;
  return element("div", {}, ...statuses.map(([status, n]) => badge(status, isOneRun ? status : `${n} ${status}`)));
}

function warningsCell(row) {
  if (!row.warnings.length) return "";
  const summary = element("summary", { title: row.warnings.join("\n") }, plural(row.warnings.length, "warning"));
  return element("details", {}, summary, ...row.warnings.map(paragraph));
}
