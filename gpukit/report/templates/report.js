"use strict";
const NARROWEST_PX = 500;

function save(name, content) {
  const link = document.createElement("a");
  link.href = typeof content === "string" ? content : URL.createObjectURL(content);
  link.download = name;
  link.click();
}

// As in results.csv, an apostrophe keeps a spreadsheet from running text as a formula.
function csvCell(value) {
  const text = String(value ?? "");
  const isFormula = typeof value === "string" && /^[=+\-@\t\r]/.test(text) && isNaN(text);
  return `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

// A chart may draw several tables, such as the means and the repeats.
function csvOf(spec) {
  const tables = Object.values(spec.datasets ?? { only: spec.data?.values ?? [] });
  const rows = tables.flatMap((table, n) => table.map((row) => (tables[1] ? { table: n + 1, ...row } : row)));
  const columns = [...new Set(rows.flatMap(Object.keys))];
  const lines = [columns, ...rows.map((row) => columns.map((column) => row[column]))];
  return new Blob(lines.map((line) => line.map(csvCell).join(",") + "\r\n"), { type: "text/csv" });
}

// A browser writes a PDF by printing, and keeps the chart as vectors when it does.
function printAlone(figure) {
  figure.classList.add("alone");
  addEventListener("afterprint", () => figure.classList.remove("alone"), { once: true });
  print();
}

// On a phone a chart is laid out a little wider than the screen, and then scaled to fit.
function fitted(spec, room) {
  const width = Math.max(room, NARROWEST_PX);
  if (room < NARROWEST_PX && spec.config?.legend) spec.config.legend.columns = 3;
  if (spec.facet && spec.columns) {
    const panel = (spec.spec.width ?? spec.spec.layer?.[0].width ?? 360) + 45;
    spec.columns = Math.min(spec.columns, Math.floor(width / panel) || 1);
  } else if (spec.mark || spec.layer) {
    Object.assign(spec, { width, autosize: { type: "fit-x", contains: "padding" } });
  }
  return spec;
}

async function draw(chart, number) {
  const spec = () => JSON.parse(chart.dataset.spec);
  const options = { renderer: "svg", actions: false };
  const { view } = await vegaEmbed(chart, fitted(spec(), chart.clientWidth), options);
  const actions = {
    PNG: async () => save(`chart-${number}.png`, await view.toImageURL("png", 2)),
    SVG: async () => save(`chart-${number}.svg`, await view.toImageURL("svg")),
    PDF: () => printAlone(chart.parentElement),
    CSV: () => save(`chart-${number}.csv`, csvOf(spec())),
  };
  const bar = chart.parentElement.appendChild(document.createElement("figcaption"));
  bar.append("Save as ");
  for (const [textContent, onclick] of Object.entries(actions)) {
    bar.append(Object.assign(document.createElement("button"), { textContent, onclick }));
  }
}

document.querySelectorAll(".chart").forEach((chart, index) => draw(chart, index + 1));

document.getElementById("results").onclick = async ({ target }) => {
  const bytes = Uint8Array.from(atob(target.dataset.gzip), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  save("results.csv", await new Response(stream).blob());
};
