"use strict";
const NARROWEST_PX = 440;
const REACH_PX = 28; // how far from a mark a finger or the pointer may be
const FADED = 0.12; // as in chart_spec.py
const MARGIN_PX = 8;

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function save(download, content) {
  const href = typeof content === "string" ? content : URL.createObjectURL(content);
  element("a", { href, download }).click();
}

// Tooltips. Vega's own need a pointer exactly on a mark, and take whichever mark lies on top.

const tooltip = document.body.appendChild(element("div", { id: "vg-tooltip-element", hidden: true }));
const ring = document.body.appendChild(element("div", { id: "pointed", hidden: true }));

// Yield each mark that has a tooltip, with its box in the chart's coordinates.
function* targets(mark, left = 0, top = 0) {
  for (const item of mark.items) {
    if (mark.marktype === "group") {
      for (const inner of item.items) yield* targets(inner, left + (item.x ?? 0), top + (item.y ?? 0));
    } else if (item.tooltip && item.opacity !== FADED && item.defined !== false) {
      const isPoint = ["symbol", "line", "area", "trail"].includes(mark.marktype);
      const box = isPoint ? { x1: item.x, x2: item.x, y1: item.y, y2: item.y } : item.bounds;
      const [x1, x2, y1, y2] = [left + box.x1, left + box.x2, top + box.y1, top + box.y2];
      yield { item, isPoint, x1, x2, y1, y2 };
    }
  }
}

// Find the nearest mark. A point wins against a rule or a label that runs over it.
function nearest(view, { x, y }, reach) {
  let best;
  let least = reach;
  for (const target of targets(view.scenegraph().root)) {
    const across = Math.max(target.x1 - x, 0, x - target.x2);
    const down = Math.max(target.y1 - y, 0, y - target.y2);
    const distance = Math.hypot(across, down) + (target.isPoint ? 0 : reach / 2);
    if (distance <= least) [best, least] = [target, distance];
  }
  return best;
}

function hideTooltip() {
  tooltip.hidden = ring.hidden = true;
}

// Put the tooltip above the point, where a finger does not cover it, and keep it on the screen.
function showTooltip(values, { x, y }, isPoint) {
  const rows = Object.entries(typeof values === "object" ? values : { "": values });
  const known = rows.filter(([, value]) => !["", "null", "undefined", "NaN"].includes(`${value}`));
  tooltip.replaceChildren(...known.flat().map((textContent) => element("span", { textContent })));
  Object.assign(tooltip.style, { left: 0, top: 0 });
  [tooltip.hidden, ring.hidden] = [false, !isPoint];
  const { width, height } = tooltip.getBoundingClientRect();
  const { clientWidth, clientHeight } = document.documentElement;
  const within = (place, most) => Math.max(MARGIN_PX, Math.min(place, most - MARGIN_PX));
  const left = within(x - width / 2, clientWidth - width);
  const top = within(y - height - 16 > MARGIN_PX ? y - height - 16 : y + 16, clientHeight - height);
  Object.assign(tooltip.style, { left: `${left + scrollX}px`, top: `${top + scrollY}px` });
  Object.assign(ring.style, { left: `${x + scrollX}px`, top: `${y + scrollY}px` });
}

function addTooltips(svg, view) {
  function point(event) {
    const toScreen = svg.querySelector(":scope > g").getScreenCTM();
    const pointer = new DOMPoint(event.clientX, event.clientY);
    const found = nearest(view, pointer.matrixTransform(toScreen.inverse()), REACH_PX / toScreen.a);
    if (!found || event.target.closest(".role-legend")) return hideTooltip();
    const at = found.isPoint ? new DOMPoint(found.x1, found.y1).matrixTransform(toScreen) : pointer;
    showTooltip(found.item.tooltip, at, found.isPoint);
  }
  svg.addEventListener("pointerup", point);
  svg.addEventListener("pointermove", (event) => event.pointerType !== "touch" && point(event));
  svg.addEventListener("pointerleave", (event) => event.pointerType !== "touch" && hideTooltip());
}

addEventListener("pointerdown", (event) => event.pointerType === "touch" && hideTooltip());
addEventListener("resize", hideTooltip);

// Drawing and saving.

// On a phone a chart is laid out a little wider than the screen, and then scaled to fit.
// Its title is left to the page, which can wrap it.
function fitted(spec, room, legendEntryPx) {
  const width = Math.max(room, NARROWEST_PX);
  const labelLimit = Math.min(300, 0.42 * width);
  const config = (spec.config ??= {});
  config.axisY = { labelLimit, ...config.axisY };
  if (legendEntryPx) {
    const { y } = (spec.layer?.[0] ?? spec).encoding ?? {};
    const axisPx = y?.type === "nominal" ? labelLimit : 60;
    config.legend.columns = Math.floor((width - axisPx) / legendEntryPx) || 1;
    config.legend.labelLimit = width - axisPx - 40;
  }
  if (spec.facet && spec.columns) {
    const panel = (spec.spec.width ?? spec.spec.layer?.[0].width ?? 360) + 55;
    spec.columns = Math.min(spec.columns, Math.floor(width / panel) || 1);
  } else if (spec.mark || spec.layer) {
    Object.assign(spec, { width, autosize: { type: "fit-x", contains: "padding" } });
  }
  return { ...spec, title: undefined };
}

// Draw the chart anew, with its title and its run, as large from a phone as from a desktop.
async function picture(spec, kind) {
  const { view, finalize } = await vegaEmbed(element("div"), spec, { actions: false, tooltip: false });
  const url = await view.toImageURL(kind, kind === "png" ? 2 : 1);
  finalize();
  return url;
}

// A browser writes a PDF by printing. It keeps the chart as vectors, and names it by the title.
function printAlone(figure, name) {
  const { title } = document;
  function restore() {
    figure.classList.remove("alone");
    document.title = title;
  }
  figure.classList.add("alone");
  document.title = name;
  addEventListener("afterprint", restore, { once: true });
  print();
}

async function draw(chart) {
  const spec = () => JSON.parse(chart.dataset.spec);
  const { title, subtitle, origin, file = "chart", csv, legend_entry_px } = spec().usermeta?.gpukit ?? {};
  const options = { renderer: "svg", actions: false, tooltip: () => {} };
  const { view } = await vegaEmbed(chart, fitted(spec(), chart.clientWidth, legend_entry_px), options);
  addTooltips(chart.querySelector("svg.marks"), view);

  const header = element("header");
  header.append(element("b", { textContent: title }), element("p", { textContent: subtitle }));
  header.append(element("p", { textContent: origin, className: "origin" }));
  chart.prepend(header);

  const actions = {
    PNG: async () => save(`${file}.png`, await picture(spec(), "png")),
    SVG: async () => save(`${file}.svg`, await picture(spec(), "svg")),
    PDF: () => printAlone(chart.parentElement, file),
    CSV: () => save(`${file}.csv`, new Blob([csv ?? ""], { type: "text/csv" })),
  };
  const bar = chart.parentElement.appendChild(element("figcaption", { textContent: "Save as " }));
  for (const [textContent, onclick] of Object.entries(actions)) {
    bar.append(element("button", { textContent, onclick }));
  }
}

document.querySelectorAll(".chart").forEach(draw);

document.getElementById("results").onclick = async ({ target }) => {
  const bytes = Uint8Array.from(atob(target.dataset.gzip), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  save("results.csv", await new Response(stream).blob());
};
