// Draws each exhibit for the selection, which lives in the address.
const PAPER = 685; // pixels across A4, within its margins
const TALL = 22; // rows of a table that may run over a page
const AXIS = "time axis";
const LABELS = { evaluation: "judged on", held_out: "held-out people", external: "external cohort", apparent: "own data (apparent)" };
const form = document.getElementById("choices");
const asked = (name) => new URLSearchParams(location.search).get(name);
const reveal = () => document.getElementById(location.hash.slice(1))?.scrollIntoView();
let printing = false;

async function unpack(figure) {
  const bytes = Uint8Array.from(atob(figure.dataset.exhibit), (letter) => letter.charCodeAt(0));
  const exhibit = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const columns = exhibit.data.map(([name, c]) => [name, c.codes ? c.codes.map((code) => c.levels[code] ?? null) : c]);
  const rows = columns[0][1].map((_, i) => Object.fromEntries(columns.map(([name, values]) => [name, values[i]])));
  return { ...exhibit, figure, rows };
}

// A menu is made once and then refilled, so that it keeps the focus. Gives its value.
function menu(holder, name, options, usual) {
  const value = [asked(name), usual, options[0]].find((option) => options.includes(option));
  let select = [...holder.querySelectorAll("select")].find((made) => made.name === name);
  if (!select) {
    select = element("select", { name });
    select.onchange = () => {
      const address = new URL(location);
      address.searchParams.set(name, select.value);
      history.pushState(null, "", address);
      redraw();
    };
    holder.append(element("label", {}, `${LABELS[name] ?? name} `, select));
  }
  if (JSON.stringify([...select.options].map((option) => option.value)) !== JSON.stringify(options)) {
    select.replaceChildren(...options.map((option) => new Option((name === "evaluation" && LABELS[option]) || option, option)));
  }
  select.value = value;
  select.parentNode.hidden = options.length < (holder === form && name !== "target" ? 1 : 2);
  return value;
}

function mainSelection() {
  const chosen = Object.fromEntries(SETTINGS.choices.map(([name, options]) => [name, menu(form, name, options, SETTINGS.defaults[name])]));
  const possible = SETTINGS.outcomes.find(([target, origin]) => target === chosen.target && origin === chosen.origin);
  return { ...chosen, outcome: menu(form, "outcome", possible[2]) };
}

function select(exhibit, main, controls) {
  let rows = exhibit.rows;
  for (const name of exhibit.selectors) {
    const options = distinct(rows, name);
    // Some exhibits exist only for single origins, and then offer their own choice.
    const apart = name === "origin" && main.origin === "all" && !options.includes("all");
    if (name === "origin") menu(controls, "within", apart ? options : [], SETTINGS.defaults.origin);
    const value = apart ? controls.querySelector("[name=within]").value : (main[name] ?? menu(controls, name, options, SETTINGS[name]));
    rows = rows.filter((row) => row[name] === value);
  }
  return rows;
}

function whyEmpty(main) {
  const support = exhibits.find((exhibit) => exhibit.figure.id === "support");
  const cell = support && select(support, main, element("div")).find((row) => row.status === "not estimable");
  return cell ? `Not estimable here: ${cell.reason}.` : "Nothing to show for this selection.";
}

function weakNote(rows) {
  const reasons = distinct(rows, "weak");
  if (!reasons.length) return [];
  const text = `\u2020 Weak support, shown hollow in charts. ${reasons.slice(0, 2).join(". ")}${reasons.length > 2 ? ", and more" : ""}. `;
  const listed = document.getElementById("weak_cells") ? [element("a", { href: "#weak_cells" }, "All weak cells")] : [];
  return [element("p", { className: "weak" }, text, ...listed)];
}

async function save(exhibit, kind) {
  const { figure, title, selected, drawn } = exhibit;
  const caption = figure.querySelector("figcaption span").textContent + (distinct(selected, "weak").length ? " Hollow points have weak support." : "");
  const file = kind === "csv" ? new Blob([csv(exhibit, selected)], { type: "text/csv" }) : await chartFile(drawn, title, caption, kind);
  const name = [figure.id, ...exhibit.selectors.map((key) => selected[0][key])].join("-").replace(/[^\w.]+/g, "-");
  element("a", { href: URL.createObjectURL(file), download: `${name.slice(0, 120)}.${kind}` }).click();
}

function prepare(exhibit) {
  const charted = Object.keys(exhibit.specs).length > 0;
  for (const kind of [...(charted ? ["svg", "png"] : []), ...(exhibit.columns.length ? ["csv"] : [])]) {
    const label = kind.toUpperCase();
    const button = element("button", { type: "button", ariaLabel: `Save ${exhibit.title} as ${label}`, onclick: () => save(exhibit, kind) }, label);
    exhibit.figure.querySelector(".saving").append(button);
  }
  if (charted && exhibit.columns.length) {
    exhibit.numbers = element("details", { ontoggle: () => fillNumbers(exhibit) }, element("summary", {}, "Show the numbers"), element("div"));
    exhibit.figure.append(exhibit.numbers);
  }
}

function fillNumbers({ numbers, selected, ...exhibit }) {
  if (numbers?.open) numbers.lastChild.replaceChildren(...(selected.length ? [table(exhibit, selected, exhibit.room)] : []));
}

async function draw(exhibit, main) {
  const { figure } = exhibit;
  const [content, controls] = [".content", ".controls"].map((part) => figure.querySelector(part));
  const rows = select(exhibit, main, controls);
  const template = exhibit.specs[menu(controls, AXIS, Object.keys(exhibit.specs))];
  const room = printing ? PAPER : content.clientWidth;
  const same = rows.length && rows[0] === exhibit.selected?.[0] && template === exhibit.template && room === exhibit.room;
  if (same) return;
  Object.assign(exhibit, { selected: rows, template, room });
  exhibit.drawn?.finalize();
  fillNumbers(exhibit);
  figure.querySelector("figcaption span").textContent = rows.length ? filled(exhibit.caption, rows[0]) : "";
  figure.querySelectorAll("button").forEach((button) => (button.disabled = !rows.length));
  if (!rows.length) return content.replaceChildren(element("p", { className: "empty" }, whyEmpty(main)));
  if (!template) return content.replaceChildren(table(exhibit, rows, printing ? 1.25 * room : room), ...weakNote(rows));
  const holder = element("div");
  content.style.minHeight = `${content.offsetHeight}px`; // so that the page does not jump while it redraws
  content.replaceChildren(element("div", { className: "drawing" }, holder), ...weakNote(rows));
  exhibit.drawn = await drawChart(holder, exhibit, template, rows, room);
  content.style.minHeight = "";
}

let drawing = Promise.resolve();
let latest = 0;

// What is on screen comes first, and a newer choice cuts the round short.
function redraw() {
  const round = (latest += 1);
  const main = mainSelection();
  const distance = new Map(exhibits.map((exhibit) => [exhibit, Math.abs(exhibit.figure.getBoundingClientRect().top)]));
  document.body.ariaBusy = "true";
  drawing = drawing.then(async () => {
    for (const exhibit of exhibits.toSorted((a, b) => distance.get(a) - distance.get(b))) {
      if (round !== latest) return;
      await draw(exhibit, main).catch(console.error);
      if (!printing) await new Promise((resume) => setTimeout(resume));
    }
    document.body.ariaBusy = String(round !== latest);
  });
  return drawing;
}

// Charts are drawn again at the paper's width, and a table that is still too wide is shrunk.
function print(on) {
  printing = on;
  if (on) drawing = Promise.resolve(); // the browser will not wait for a pause in an earlier round
  redraw().then(() => {
    for (const { figure } of exhibits) figure.classList.toggle("tall", figure.querySelectorAll("tr").length > TALL);
    for (const wide of document.querySelectorAll(".scroll table")) {
      wide.style.cssText = "width: min-content; min-width: 0";
      wide.style.cssText = printing ? `zoom: ${Math.min(1, (1.1 * PAPER) / wide.offsetWidth)}` : "";
    }
  });
}

const exhibits = await Promise.all([...document.querySelectorAll("[data-exhibit]")].map(unpack));
exhibits.forEach(prepare);
for (const link of document.querySelectorAll('aside a[href^="?"]')) {
  link.onclick = async (event) => {
    event.preventDefault(); // the file need not load again
    history.pushState(null, "", link.href);
    await redraw();
    reveal();
  };
}
addEventListener("popstate", redraw);
addEventListener("resize", () => printing || redraw());
addEventListener("beforeprint", () => print(true));
addEventListener("afterprint", () => print(false));
await redraw();
reveal(); // the figures above it have moved it
