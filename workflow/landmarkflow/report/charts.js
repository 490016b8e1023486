// An exhibit's chart, fitted to a width, on the page and as a file.
const NARROWEST_PANEL = { rows: 270, plot: 215 };
const WIDEST_PANEL = 480;
const PNG_SCALE = 3;
const EMBEDDING = { actions: false, renderer: "svg", logLevel: 1 }; // errors only: an empty layer is no news

const filled = (text, row) => text.replace(/\{(\w+)\}/g, (whole, name) => row[name] ?? whole);

function completed(exhibit, template, rows, room) {
  const texts = exhibit.columns.map((column) => formatter(column, rows));
  const keys = exhibit.across ? [[exhibit.across, (row) => row[exhibit.across]]] : [];
  const told = [...keys, ...exhibit.columns.map((column, i) => [column.heading, texts[i]]), ["Weak", (row) => row.weak]];
  const tip = (row) => Object.fromEntries(told.map(([name, text]) => [name, text(row)]).filter(([, text]) => given(text)));
  const spec = JSON.parse(JSON.stringify(template), (key, part) => {
    if (key === "title" && part) return filled(part, rows[0]);
    if (key === "mark" && part.tooltip !== false && exhibit.columns.length) return { ...part, tooltip: { expr: "datum.tip" } };
    if (["x", "y", "xOffset"].includes(key) && part.type === "nominal") {
      return { ...part, scale: { ...part.scale, domain: distinct(rows, part.field) } }; // layers would reorder it
    }
    if (!["nominal", "ordinal"].includes(part?.type) || !part.scale?.domain || "legend" in part) return part;
    const values = part.scale.domain.filter((name) => rows.some((row) => row[part.field] === name));
    const columns = Math.floor(room / (36 + 7 * Math.max(...values.map((name) => name.length))));
    return { ...part, legend: { values, columns: values.length > columns ? Math.max(columns, 1) : 0 } };
  });
  const config = structuredClone(SETTINGS.config);
  config.axis.labelLimit = Math.min(config.axis.labelLimit, 0.45 * room);
  return { ...spec, config, data: { name: "rows", values: rows.map((row) => ({ ...row, tip: tip(row) })) } };
}

// Vega-Lite cannot fit panels to a width, so they are drawn, measured and stretched.
async function drawChart(holder, exhibit, template, rows, room) {
  const spec = completed(exhibit, template, rows, room);
  const inner = spec.spec ?? spec;
  const stretchy = !inner.width;
  let columns = 1;
  if (spec.facet) {
    spec.facet.sort = distinct(rows, exhibit.panel);
    const most = Math.min(Math.floor(room / NARROWEST_PANEL[inner.height.step ? "rows" : "plot"]), exhibit.most_columns) || 1;
    columns = spec.columns = Math.ceil(spec.facet.sort.length / Math.ceil(spec.facet.sort.length / most));
  }
  inner.width ??= 200;
  const { view, finalize } = await vegaEmbed(holder, spec, EMBEDDING);
  for (let pass = 0; stretchy && pass < 2; pass += 1) {
    const spare = room - holder.querySelector("svg").getAttribute("width");
    inner.width = Math.min(Math.max(inner.width + Math.floor(spare / columns), 110), WIDEST_PANEL + 60 * !spec.facet);
    await view.signal(spec.facet ? "child_width" : "width", inner.width).resize().runAsync();
  }
  return { spec, finalize, width: +holder.querySelector("svg").getAttribute("width") };
}

// With its title and caption, as figures.py makes it.
async function chartFile(drawn, title, caption, kind) {
  const subtitle = caption.match(new RegExp(`\\S.{0,${Math.max(Math.floor(drawn.width / 5.4), 50)}}(?=\\s|$)`, "g"));
  const { view, finalize } = await vegaEmbed(element("div"), { ...drawn.spec, title: { text: title, subtitle } }, EMBEDDING);
  const canvas = kind === "png" && (await view.toCanvas(PNG_SCALE));
  const file = canvas ? await new Promise((done) => canvas.toBlob(done)) : new Blob([await view.toSVG()], { type: "image/svg+xml" });
  finalize();
  return file;
}
