// Building the page. Users' text only ever becomes text nodes, never markup.

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null && child !== undefined && child !== false));
  return made;
}

const paragraph = (text) => element("p", {}, text);
const badge = (kind, text) => element("span", { className: `badge ${kind}` }, text);
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const compactNumbers = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const countText = (count) => (count ? compactNumbers.format(count).replace("K", "k") : "");

function scoreText(value) {
  if (value === null) return "";
  const size = Math.abs(value);
  if (size < 0.1) return size < 1e-4 ? "0.00" : `${Number(value.toPrecision(2))}`;
  return size >= 1e7 ? value.toExponential(2) : value.toFixed(size >= 1000 ? 0 : size >= 100 ? 1 : 2);
}

function durationText(seconds) {
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

const withUnit = (name, unit) => (unit ? `${name} (${unit})` : name);
// Every unit on the page is from its ranking's table.
const titleOf = (ranking, name) => withUnit(name, ranking.units[name]);
const amountText = (figure, [name, unit]) => `${name} ${figure} ${unit}`.trim();
const measureOf = (ranking, task) => ranking.tasks[task] ?? [ranking.measure, ranking.units[ranking.measure]];
const taskTitle = (ranking, task) => `${task}: ${withUnit(...ranking.tasks[task])}`;
const valueText = (value) =>
  typeof value === "string" ? value : Number.isInteger(value) ? `${value}` : scoreText(value);

function facts(pairs) {
  const pair = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
  return element("dl", {}, ...pairs.map(pair));
}

function commandBox(command) {
  const text = element("pre", {}, command);
  const onclick = async () => {
    for (const other of document.querySelectorAll(".command button")) other.textContent = "Copy";
    getSelection().selectAllChildren(text);
    // A page that was opened as a file may be refused the clipboard.
    const copied = await navigator.clipboard?.writeText(command).then(
      () => true,
      () => false,
    );
    button.textContent = copied || document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
  const button = element("button", { onclick }, "Copy");
  return element("div", { className: "command" }, text, button);
}
