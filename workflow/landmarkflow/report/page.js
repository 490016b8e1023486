// Draws each exhibit for the current selection. Text only ever enters the page as text nodes.
const form = document.getElementById("choices");
const FLAGGED = new Set(["weak", "not_estimable", "differs", "not_comparable", "violated", "unbalanced"]);
const HEADINGS = { at: "horizon", place: "landmark", who: "group", elapsed: "horizon", p_holm: "adjusted p" };
const preferred = new Map(); // the reader's last choice for each selector that is not in the form

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const distinct = (rows, column) => [...new Set(rows.map((row) => row[column]))];

async function unpack(figure) {
  const bytes = Uint8Array.from(atob(figure.dataset.exhibit), (letter) => letter.charCodeAt(0));
  const exhibit = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const columns = exhibit.data.map(([name, c]) => [name, c.codes ? c.codes.map((code) => c.levels[code] ?? null) : c]);
  const rows = columns[0][1].map((_, i) => Object.fromEntries(columns.map(([name, values]) => [name, values[i]])));
  return { ...exhibit, figure, rows, views: [] };
}

function chooser(name, options, controls) {
  const value = options.includes(preferred.get(name)) ? preferred.get(name) : options[0];
  if (options.length > 1) {
    const select = element("select", { name }, ...options.map((option) => new Option(option, option, false, option === value)));
    select.onchange = () => {
      preferred.set(name, select.value);
      redraw(name);
    };
    controls.append(element("label", {}, `${name} `, select));
  }
  return value;
}

function select(exhibit, controls) {
  let rows = exhibit.rows;
  for (const name of exhibit.selectors) {
    const options = distinct(rows, name);
    let value = form.elements[name]?.value;
    // Some exhibits exist only for single origins, and then offer their own choice.
    if (value === undefined || (value === "all" && !options.includes("all"))) value = chooser(name, options, controls);
    rows = rows.filter((row) => row[name] === value);
  }
  return rows;
}

function table(rows, columns) {
  rows = rows.filter((row) => row[columns[0]] !== null);
  const shown = columns.filter((name) => rows.some((row) => row[name] !== null && row[name] !== ""));
  const numeric = (name) => rows.some((row) => typeof row[name] === "number");
  const whole = new Map(shown.map((name) => [name, rows.every((row) => row[name] % 1 === 0 || row[name] === null)]));
  const cell = (value, name) => {
    if (typeof value !== "number") {
      return element("td", { className: FLAGGED.has(value) ? "flag" : value?.length > 40 ? "long" : "" }, value ?? "");
    }
    const digits = whole.get(name) ? 0 : Math.abs(value) >= 100 ? 1 : name.match(/difference|lower|upper/) && "difference" in rows[0] ? 4 : 3;
    const text = value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
    return element("td", { className: "number" }, name === "p_holm" && value < 0.001 ? "<0.001" : text);
  };
  // A heading that ends in a space is a user's own name, and is left as it is.
  const heading = (name) => (name.endsWith(" ") ? name : (HEADINGS[name] ?? name).replaceAll("_", " "));
  const head = element("tr", {}, ...shown.map((name) => element("th", { className: numeric(name) ? "number" : "" }, heading(name))));
  const body = rows.map((row) => element("tr", {}, ...shown.map((name) => cell(row[name], name))));
  return element("div", { className: "scroll" }, element("table", {}, element("thead", {}, head), element("tbody", {}, ...body)));
}

function whyEmpty() {
  const support = exhibits.find((exhibit) => exhibit.figure.id === "support");
  const cells = support ? select(support, element("div")).filter((row) => row.status === "not_estimable") : [];
  return cells.length ? `Not estimable here: ${cells[0].reason}.` : "Nothing to show for this selection.";
}

async function draw(exhibit) {
  const content = exhibit.figure.querySelector(".content");
  const controls = element("div", { className: "controls" });
  const rows = select(exhibit, controls);
  const axes = Object.keys(exhibit.specs);
  exhibit.views.splice(0).forEach((view) => view.finalize());
  if (!rows.length) return content.replaceChildren(controls, element("p", { className: "empty" }, whyEmpty()));

  const fill = (text) => text.replace(/\{(\w+)\}/g, (whole, name) => rows[0][name] ?? whole);
  const caption = element("figcaption", {}, fill(exhibit.caption));
  if (!axes.length) return content.replaceChildren(controls, table(rows, exhibit.columns), caption);

  const spec = exhibit.specs[chooser("time axis", axes, controls)];
  const present = distinct(rows, exhibit.legend_column);
  const keys = exhibit.legend.filter(([name]) => present.includes(name));
  const legend = keys.map(([name, colour]) => element("span", {}, element("i", { style: `background: ${colour}` }), name));
  const names = exhibit.panel ? distinct(rows, exhibit.panel) : [null];
  const holders = names.map(() => element("div"));
  const panels = names.map((name, i) => element("div", {}, ...(name === null ? [] : [element("h4", {}, name)]), holders[i]));
  const numbers = element("details", {}, element("summary", {}, "Show the numbers"));
  numbers.addEventListener("toggle", () => numbers.append(table(rows, exhibit.columns)), { once: true });
  content.style.minHeight = `${content.offsetHeight}px`; // so that the page does not jump while it redraws
  content.replaceChildren(
    controls,
    element("div", { className: "legend" }, ...legend),
    element("div", { className: `panels ${exhibit.panel ? (spec.height.step ? "wide" : "") : "single"}` }, ...panels),
    caption,
    numbers,
  );
  const config = { ...CONFIG, legend: { ...CONFIG.legend, disable: true } };
  for (const [i, name] of names.entries()) {
    const values = rows.filter((row) => name === null || row[exhibit.panel] === name).map((row) => ({ ...row }));
    const size = spec.width ? {} : { width: Math.max(panels[i].clientWidth, 200), autosize: { type: "fit-x", contains: "padding" } };
    // Vega-Lite cannot fit the width of a chart whose height goes by its rows, so count those here.
    if (spec.height.step) size.height = spec.height.step * distinct(values, spec.layer.at(-1).encoding.y.field).length;
    const named = JSON.parse(JSON.stringify(spec), (key, value) => (key === "title" && value ? fill(value) : value));
    exhibit.views.push(await vegaEmbed(holders[i], { ...named, ...size, config, data: { values } }, { actions: false, renderer: "svg" }));
  }
  content.style.minHeight = "";
}

let drawing = Promise.resolve();
let waiting = 0;

function redraw(changed) {
  const uses = (exhibit) => !changed || exhibit.selectors.includes(changed) || (changed === "time axis" && "elapsed" in exhibit.specs);
  document.body.ariaBusy = "true";
  waiting += 1;
  drawing = drawing.then(async () => {
    for (const exhibit of exhibits.filter(uses)) await draw(exhibit).catch(console.error);
    document.body.ariaBusy = String(--waiting > 0);
  });
}

const exhibits = await Promise.all([...document.querySelectorAll("[data-exhibit]")].map(unpack));
let width = innerWidth;
form.onchange = (event) => redraw(event.target.name);
addEventListener("resize", () => {
  if (Math.abs(innerWidth - width) > 40) {
    width = innerWidth;
    redraw();
  }
});
redraw();
