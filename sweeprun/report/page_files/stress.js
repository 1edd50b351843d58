// Whether the winner stays the winner under a payload, on ice, and so on.

const UNTESTED = "Whether a payload, ice or weaker motors change the winner has not been tested.";

function stressSummary({ stress, stressCommand }, show) {
  if (!stress && !stressCommand) return null;
  const onclick = () => {
    show();
    byId("stress").scrollIntoView();
  };
  const button = element("button", { onclick }, stress ? "See the scores" : "Test it");
  const isUpset = stress?.lines.some((line) => line.beatenBy);
  const words = stress ? `Under stress: ${stress.verdict} ` : `${UNTESTED} `;
  return element("p", { className: isUpset ? "problem" : "muted" }, words, button);
}

function showStress(ranking) {
  const { stress, stressCommand } = ranking;
  byId("stress").hidden = !stress && !stressCommand;
  const advice = `${UNTESTED} Run this in the folder that holds this report, and then write the report again.`;
  const parts = stress ? stressTable(ranking) : [paragraph(advice), commandBox(stressCommand ?? "")];
  byId("stress-content").replaceChildren(...parts);
}

function stressTable(ranking) {
  const { verdict, measure, episodes, robots, lines } = ranking.stress;
  const row = (tag, change, cells, className = "") =>
    element("tr", { className }, element(tag, { className: "text" }, change), ...cells.map((c) => element(tag, {}, c)));
  const line = ({ change, scores, halved, beatenBy }) => {
    const text = (score, place) => `${halved?.[place] ? "* " : ""}${scoreText(score) || "none"}`;
    const cell = (score, place) => element(robots[place] === beatenBy ? "b" : "span", {}, text(score, place));
    return row("td", change, scores.map(cell), beatenBy ? "upset" : "");
  };
  const legend =
    `${titleOf(ranking, measure)} of the policies as they were trained: the mean over their seeds, with ` +
    `${plural(episodes, "episode")} each. Bold beats the winner. * is where a robot first falls to half its score, ` +
    "or to twice its cost. None is a run that may not win. A robot that is trained for a change may cope with it.";
  const table = element("table", {}, row("th", "change", robots), ...lines.map(line));
  const scrolling = element("div", { className: "scrolls" }, table);
  return [paragraph(verdict), element("p", { className: "muted" }, legend), scrolling];
}
