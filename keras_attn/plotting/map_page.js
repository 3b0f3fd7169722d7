// Draws the page of `map_page.py`. The user's text enters it only as text nodes, and never reaches
// Plotly, which would read tags in it.
"use strict";

const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const [usual, added] = data.sets;
const plot = byId("map");
const EMPTY = "#ededed", PAGE_SIZE = 50;
const cells = data.corners.map((_, cell) => cell);
const centres = data.corners.map(corners =>
  [0, 1].map(axis => corners.reduce((sum, corner) => sum + corner[axis], 0) / corners.length));
const allRows = data.sets
  .flatMap(set => set.cells.map((cell, index) => ({ set, index, cell })))
  .sort((a, b) => (b.set === added) - (a.set === added));
const columns = [...new Set(data.sets.flatMap(set => set.names))];
const state = { cells: new Set(), rows: allRows, shown: PAGE_SIZE, pointed: null };

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const place = cell => [Math.floor(cell / data.shape[1]), cell % data.shape[1]];
const layer = () => data.layers[byId("layer").selectedIndex];
const query = () => byId("search").value.trim().toLowerCase();

function written(value, { labels, form }) {
  if (value === null) return "no value";
  if (labels) return labels[value];
  if (form === "date") return new Date(1000 * value).toISOString().slice(0, 10);
  if (form === "share") return `${+(100 * value).toFixed(1)}%`;
  const digits = Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  return value.toLocaleString("en", digits);
}

// The map.

function limits({ values }) {
  const sorted = values.filter(value => value !== null).sort((a, b) => a - b);
  const cut = byId("robust").checked ? Math.floor(0.02 * sorted.length) : 0;
  return [sorted[cut], sorted[sorted.length - 1 - cut]];
}

function colours({ values, colours, scale }) {
  const steps = colours ?? data.scales[scale], [low, high] = limits({ values });
  const step = value => Math.round((steps.length - 1) * Math.min(1, Math.max(0, (value - low) / (high - low || 1))));
  return values.map(value => (value === null ? EMPTY : steps[colours ? value : step(value)]));
}

function lines(paths, style) {
  const along = axis => paths.flatMap(path => [...path.map(point => point[axis]), null]);
  return { x: along(0), y: along(1), mode: "lines", hoverinfo: "skip", ...style };
}

function markers(own, style) {
  const along = axis => own.map(cell => centres[cell][axis]);
  const unchanged = { marker: { opacity: 1 } };
  return { x: along(0), y: along(1), mode: "markers", hoverinfo: "skip", unselected: unchanged, ...style };
}

const outlines = own => own.map(cell => [...data.corners[cell], data.corners[cell][0]]);

// For each segment, the cell that is nearest to the mean of its cells.
const middles = (data.layers[0].notes ?? []).map((_, segment) => {
  const own = cells.filter(cell => data.segments[cell] === segment);
  const mean = [0, 1].map(axis => own.reduce((sum, cell) => sum + centres[cell][axis], 0) / own.length);
  const away = cell => Math.hypot(centres[cell][0] - mean[0], centres[cell][1] - mean[1]);
  return own.reduce((a, b) => (away(b) < away(a) ? b : a));
});

function traces() {
  const byColour = new Map();
  colours(layer()).forEach((colour, cell) => (byColour.get(colour) ?? byColour.set(colour, []).get(colour)).push(cell));
  const edge = { color: "rgba(160,160,160,.5)", width: cells.length > 2500 ? 0 : 0.5 };
  const found = [...byColour].map(([fillcolor, own]) => lines(outlines(own), { fill: "toself", fillcolor, line: edge }));
  const stroke = (paths, width) => found.push(
    lines(paths, { line: { color: "white", width: width + 2 } }), lines(paths, { line: { color: "black", width } }));
  if (data.borders && byId("borders").checked) stroke(data.borders, 1.3);
  if (query() || state.cells.size) {
    const lit = state.cells.size ? state.cells : new Set(state.rows.map(row => row.cell));
    const others = outlines(cells.filter(cell => !lit.has(cell)));
    found.push(lines(others, { name: "dimmed", fill: "toself", fillcolor: "rgba(255,255,255,.65)", line: { width: 0 } }));
    if (lit.size <= 10) stroke(outlines([...lit].filter(cell => cell >= 0)), 2.5);
  }
  if (added && byId("landed").checked) {
    const own = cells.filter(cell => added.hits[cell]), most = added.hits.reduce((a, b) => Math.max(a, b));
    const widest = Math.min(26, 0.7 * Math.min(plot.clientWidth / data.shape[1], plot.clientHeight / data.shape[0]));
    const size = own.map(cell => Math.max(4, widest * Math.sqrt(added.hits[cell] / most)));
    found.push(markers(own, { name: "new", marker: { size, color: "white", opacity: 1, line: { color: "black", width: 1.5 } } }));
  }
  if (layer().notes) {
    const textfont = { color: "black", size: 15, weight: "bold", shadow: "0 0 3px white" };
    found.push(markers(middles, { mode: "text", text: middles.map((_, segment) => `${segment}`), textfont }));
  }
  // The pointer meets only these unseen points, one in the middle of each cell.
  return [...found, markers(cells, { hoverinfo: "none", customdata: cells, marker: { color: "rgba(0,0,0,0)" } })];
}

function axis(index, extra) {
  const all = data.corners.flatMap(corners => corners.map(corner => corner[index]));
  const range = [all.reduce((a, b) => Math.min(a, b)) - 0.1, all.reduce((a, b) => Math.max(a, b)) + 0.1];
  return { visible: false, constrain: "domain", range: index ? range.reverse() : range, ...extra };
}

function drawMap() {
  const layout = {
    xaxis: axis(0), yaxis: axis(1, { scaleanchor: "x" }), margin: { l: 0, r: 0, t: 28, b: 0 },
    showlegend: false, hovermode: "closest", hoverdistance: -1, dragmode: "pan", uirevision: "kept",
    selections: [], modebar: { color: "#566070", activecolor: "#0072b2", bgcolor: "white" },
  };
  const modeBarButtons = [["pan2d", "lasso2d", "zoomIn2d", "zoomOut2d", "resetScale2d"]];
  return Plotly.react(plot, traces(), layout, { modeBarButtons, displayModeBar: true, displaylogo: false, responsive: true });
}

function drawLegend() {
  const own = layer();
  byId("robust").disabled = Boolean(own.labels);
  if (own.labels) {
    return byId("legend").replaceChildren(...own.labels.flatMap((label, code) => {
      const members = cells.filter(cell => own.values[cell] === code);
      const size = own.notes ? `, ${counted(members.reduce((sum, cell) => sum + usual.hits[cell], 0), "row")}` : "";
      const swatch = element("span", { className: "swatch", style: `background:${own.colours[code]}` });
      const text = element("span", { dir: "auto" }, label + size, element("small", {}, own.notes?.[code] ?? ""));
      return members.length ? [element("button", { onclick: () => select(members) }, swatch, text)] : [];
    }), element("p", {}, `${own.notes ? "" : "Each cell has its commonest value. "}Click one to select its cells.`));
  }
  byId("legend").replaceChildren(
    element("p", {}, own.meaning),
    element("div", { className: "scale", style: `background:linear-gradient(to right,${data.scales[own.scale]})` }),
    element("div", { className: "ends" }, ...limits(own).map(value => element("span", {}, written(value, own)))));
}

function drawSummary() {
  const cell = state.pointed, own = layer();
  if (cell === null) {
    byId("summary").textContent = "Point at a cell for its summary, and click it for its rows. To select more, hold Shift or use the lasso.";
    return;
  }
  const [row, column] = place(cell), landed = added ? `, and ${counted(added.hits[cell], "new row")}` : "";
  const text = [`Row ${row}, column ${column}: ${counted(usual.hits[cell], "row")}${landed}`];
  if (!own.notes) text.push(`${own.name}: ${written(own.values[cell], own)}`);
  if (data.segments) text.push(`Segment ${data.segments[cell]}. ${data.layers[0].notes[data.segments[cell]]}`);
  byId("summary").textContent = text.join("\n");
}

// The rows.

function header() {
  const own = ["row", "column", ...(data.segments ? ["segment"] : []), ...(added ? ["new"] : [])];
  return [...columns, ...own.map(name => (columns.includes(name) ? `som_${name}` : name))];
}

function record({ set, index, cell }) {
  const texts = columns.map(name => set.names.indexOf(name)).map(at => set.texts[at]?.[set.codes[at][index]] ?? "");
  const where = [...place(cell), ...(data.segments ? [data.segments[cell]] : [])];
  return [...texts, ...where.map(x => (cell < 0 ? "" : `${x}`)), ...(added ? [set === added ? "yes" : "no"] : [])];
}

function findRows() {
  const wanted = query();
  const matches = new Map(data.sets.map(set =>
    [set, wanted && set.texts.map(texts => texts.map(text => text.toLowerCase().includes(wanted)))]));
  return allRows.filter(({ set, index, cell }) =>
    (set === usual || byId("landed").checked) && (!state.cells.size || state.cells.has(cell)) &&
    (!wanted || set.codes.some((codes, column) => matches.get(set)[column][codes[index]])));
}

function drawRows() {
  const { rows, shown } = state, hasImages = data.sets.some(set => set.images);
  const picture = ({ set, index }) =>
    element("td", {}, set.images ? element("img", { src: `data:image/jpeg;base64,${set.images[index]}`, alt: "" }) : "");
  const entry = text => element("td", { dir: "auto" }, text.length > 60 ? element("div", {}, text) : text);
  const line = row => element("tr", { className: row.set === added ? "new" : "" },
    ...(hasImages ? [picture(row)] : []), ...record(row).map(entry));
  const names = [...(hasImages ? [""] : []), ...header()].map(name => element("th", {}, name));
  byId("rows").replaceChildren(element("table", {}, element("tr", {}, ...names), ...rows.slice(0, shown).map(line)));
  const where = state.cells.size ? ` in ${counted(state.cells.size, "cell")}` : "";
  const sampled = data.sets.some(set => set.cells.length < set.total) ? " of the sample" : "";
  byId("selection").textContent = counted(rows.length, "row") + sampled + where + (query() ? " with that text" : "");
  byId("more").hidden = shown >= rows.length;
  byId("download").disabled = !rows.length;
  byId("clear").disabled = !(state.cells.size || query());
}

function asCsv(text) {
  // A spreadsheet would run such a text as a formula.
  const isFormula = /^\s*[=+\-@]/.test(text) && !/^[+-]?[\d.,]*(e[+-]?\d+)?%?$/i.test(text);
  const safe = isFormula ? `'${text}` : text;
  return /[",\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

function download() {
  const text = [header(), ...state.rows.map(record)].map(row => `${row.map(asCsv).join(",")}\r\n`);
  // The byte order mark tells Excel that the file is UTF-8.
  const href = URL.createObjectURL(new Blob(["\ufeff", ...text], { type: "text/csv" }));
  element("a", { href, download: "selection.csv" }).click();
}

// The controls.

function select(own) {
  state.cells = new Set(own);
  Object.assign(state, { rows: findRows(), shown: PAGE_SIZE });
  drawRows();
  return drawMap();
}

function recolour() {
  drawLegend();
  drawSummary();
  drawMap();
}

function pointAt({ points }) {
  state.pointed = points[0].customdata;
  drawSummary();
}

function click(found) {
  pointAt(found);
  const cell = state.pointed, others = [...state.cells].filter(own => own !== cell);
  select(!found.event.shiftKey ? [cell] : state.cells.has(cell) ? others : [...others, cell]);
}

function describe(set, noun) {
  const unplaced = set.total - set.hits.reduce((a, b) => a + b);
  const sample = ` The list, the search and the download hold a sample of ${set.cells.length.toLocaleString("en")}; the map shows all.`;
  return `${counted(set.total, noun)}${unplaced ? `, of which ${unplaced.toLocaleString("en")} could not be placed` : ""}.` +
    (set.cells.length < set.total ? sample : "");
}

byId("counts").textContent = [
  `A map of ${data.shape.join(" × ")} cells.`, describe(usual, "row"),
  added ? `${describe(added, "new row")} White dots show where they landed.` : "",
  data.omitted ? `${counted(data.omitted, "further colouring")} did not fit in the page.` : "",
].join(" ");
byId("layer").append(...data.layers.map(own => element("option", {}, own.name)));
byId("borders").parentNode.hidden = !data.borders;
byId("landed").parentNode.hidden = !added;
byId("layer").onchange = byId("robust").onchange = byId("borders").onchange = recolour;
byId("landed").onchange = () => select(state.cells);
byId("search").oninput = () => select([]);
byId("download").onclick = download;
byId("clear").onclick = () => {
  byId("search").value = "";
  select([]);
};
byId("more").onclick = () => {
  state.shown += PAGE_SIZE;
  drawRows();
};
plot.style.aspectRatio = data.shape[1] / data.shape[0];
drawLegend();
drawSummary();
select([]).then(() => {
  plot.on("plotly_hover", pointAt);
  plot.on("plotly_click", click);
  plot.on("plotly_selected", found => {
    const own = (found?.points ?? []).map(point => point.customdata).filter(Number.isInteger);
    if (own.length) select(own);
  });
});
