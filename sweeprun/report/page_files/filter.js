// Which rows the filter's words find.

// A line for each thing that a row shows, or that its detail view says.
function searchText(row) {
  // Also as the page and a search's lines round them.
  const forms = (value) => [value, valueText(value), typeof value === "number" && Number(value.toPrecision(4))];
  const tags = Object.entries(row.tags).flatMap(([name, value]) =>
    forms(value).map((form) => `tags.${name}=${form || value}`),
  );
  const statuses = Object.entries(row.statuses).map(([status, count]) => `${count} ${status}`);
  const shown = [...nameCell(row).childNodes].map((node) => node.textContent);
  const more = [...row.otherNames, ...row.flags, ...row.reasons, ...row.warnings];
  return [row.label, ...shown, seedsText(row), ...statuses, ...tags, ...more].join("\n").toLowerCase();
}

// Every word must be found. A whole number belongs to the word beside it, as in "round 2" and "5 done".
function matcher(query, rows) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const literal = (word = "") => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const textOf = (row) => (row.searchText ??= searchText(row));
  const patterns = words.map((word, place) => {
    if (!/^\d+$/.test(word)) return new RegExp(literal(word));
    const [before, after] = [words[place - 1], words[place + 1]].map(literal);
    const isNumbered = new RegExp(`${before}[ =_-]\\d`);
    if (before && rows.some((row) => isNumbered.test(textOf(row)))) return new RegExp(`${before}[ =_-]${word}(?!\\d)`);
    const isCounted = new RegExp(`\\d ${after}`);
    return new RegExp(after && rows.some((row) => isCounted.test(textOf(row))) ? `(?<!\\d)${word} ${after}` : word);
  });
  return (row) => patterns.every((pattern) => pattern.test(textOf(row)));
}
