// Rows as text, as a table and as CSV. Text only ever enters the page as text nodes.
const FLAGGED = new Set(["weak", "not estimable", "differs", "not comparable", "violated", "unbalanced", "no"]);
const LONG = 45; // characters, beyond which a cell wraps
const [LETTER, PADDING, PHONE] = [6.3, 20, 560]; // in pixels

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const given = (value) => value !== null && value !== undefined && value !== "";
const distinct = (rows, column) => [...new Set(rows.map((row) => row[column]))].filter(given);
const fieldOf = (column) => column.field ?? column.estimate;

function fixed(value, decimals) {
  if (Math.abs(value) >= 1e6 && decimals) return value.toExponential(1);
  const text = value.toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
  return /[1-9]/.test(text) ? text.replace("-", "\u2212") : text.replace("-", "");
}

// Enough decimals to tell the bounds apart, or to show something of a small value.
function withInterval(row, column) {
  const [estimate, lower, upper] = [column.estimate, column.lower, column.upper].map((name) => row[name]);
  const bounded = given(lower) && given(upper);
  const size = bounded ? Math.min(upper - lower, lower > 0 && column.estimate === "ratio" ? lower : Infinity) : estimate;
  const needed = size ? Math.ceil(-Math.log10(Math.abs(size)) + 0.3) : 0;
  const decimals = Math.max(column.decimals, Math.min(needed, column.decimals + 3));
  const show = (value) => fixed(value, value >= 100 && size > 10 ? 0 : decimals);
  return bounded ? `${show(estimate)} (${show(lower)} to ${show(upper)})` : show(estimate);
}

// A function from a row to its text in this column.
function formatter(column, rows) {
  const values = rows.map((row) => row[fieldOf(column)]).filter((value) => typeof value === "number");
  const exact = [0, 1, 2].find((decimals) => values.every((value) => +value.toFixed(decimals) === value));
  const decimals = exact ?? (values.some((value) => Math.abs(value) >= 20) ? 1 : 3);
  return (row) => {
    const value = row[fieldOf(column)];
    if (typeof value !== "number") return value ?? "";
    return column.estimate ? withInterval(row, column) : fixed(value, decimals);
  };
}

// The rows and columns that have something to show.
function tabulated(exhibit, rows) {
  rows = rows.filter((row) => given(row[fieldOf(exhibit.columns[0])]));
  return [rows, exhibit.columns.filter((column) => rows.some((row) => given(row[fieldOf(column)])))];
}

// A function from a row to its cell in this column.
function cellMaker(column, rows, tag, marked) {
  const text = formatter(column, rows);
  const kind = rows.some((row) => typeof row[fieldOf(column)] === "number") && !column.estimate ? "number" : "";
  const make = (row) => {
    const words = row ? text(row).replaceAll("`", "") : "";
    const flagged = column.field === "status" && FLAGGED.has(words);
    const node = element(tag, { className: flagged ? "flag" : words.length > LONG ? "long" : kind }, words || (marked ? "\u2013" : ""));
    if (marked && row?.weak) node.append(element("span", { className: "flag", title: row.weak }, " \u2020"));
    return node;
  };
  const letters = rows.reduce((most, row) => Math.max(most, text(row).length), 6);
  return Object.assign(make, { kind, width: LETTER * Math.min(letters + 2, LONG) + PADDING });
}

// Repeated columns that would not fit the `room` go on in another table. A phone scrolls instead.
function table(exhibit, selected, room) {
  const [rows, shown] = tabulated(exhibit, selected);
  const repeated = exhibit.across && exhibit.columns.at(-1);
  const columns = shown.filter((column) => column !== repeated);
  const marked = repeated || (columns.findLast((column) => column.estimate) ?? columns.findLast((column) => column.field !== "reason"));
  const cells = columns.map((column, place) => cellMaker(column, rows, place ? "td" : "th", column === marked));
  const [names, spread] = repeated ? [distinct(rows, exhibit.across), cellMaker(repeated, rows, "td", true)] : [[], null];
  const lines = new Map();
  for (const [place, row] of rows.entries()) {
    const key = repeated ? JSON.stringify(columns.map((column) => row[fieldOf(column)])) : place;
    lines.set(key, [...(lines.get(key) ?? []), row]);
  }
  const band = (some) => {
    const headings = [...columns.map((column, place) => [column.heading, cells[place].kind]), ...some.map((name) => [name, spread.kind])];
    const head = element("tr", {}, ...headings.map(([text, className]) => element("th", { className, scope: "col" }, text)));
    const body = [...lines.values()].map((line) =>
      element("tr", {}, ...cells.map((make) => make(line[0])), ...some.map((name) => spread(line.find((row) => row[exhibit.across] === name)))),
    );
    return element("table", {}, element("thead", {}, head), element("tbody", {}, ...body));
  };
  const spare = room - cells.reduce((sum, make) => sum + make.width, 0);
  const bands = repeated && room > PHONE ? Math.ceil(names.length / Math.max(Math.floor(spare / spread.width), 2)) : 1;
  const size = Math.ceil(names.length / bands);
  const tables = Array.from({ length: size ? Math.ceil(names.length / size) : 1 }, (_, i) => band(names.slice(i * size, (i + 1) * size)));
  return element("div", { className: "scroll", tabIndex: 0, role: "region", ariaLabel: exhibit.title }, ...tables);
}

// One row for each estimate, with the selection. Text that a spreadsheet would run gets a leading apostrophe.
function csv(exhibit, selected) {
  const [rows, columns] = tabulated(exhibit, selected);
  const fields = columns.flatMap((column) => [column.field, column.estimate, column.lower, column.upper]);
  const names = [...new Set([...exhibit.selectors, exhibit.across, ...fields, "weak"])].filter((name) => rows.some((row) => given(row[name])));
  const headings = names.map((name) => columns.find((column) => column.field === name)?.heading || name);
  const safe = (text) => (/^([=@\t\r']|[+-](?!\d+\.?\d*$))/.test(text) ? `'${text}` : text);
  const quoted = (value) => (typeof value === "string" ? `"${safe(value).replaceAll('"', '""')}"` : (value ?? ""));
  const lines = [headings, ...rows.map((row) => names.map((name) => row[name]))];
  return `\ufeff${lines.map((line) => line.map(quoted).join(",")).join("\r\n")}\r\n`;
}
