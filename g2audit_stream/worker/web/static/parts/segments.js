// Precision and recall for each segment, as a chart and a table.

import { h } from "../dom.js";
import { score } from "../format.js";
import { barred, id, muted } from "./blocks.js";
import { figureColumn, nameColumn, sortable } from "./sortable.js";

export const SEGMENTS = "segments"; // the table's name in the address
const CHARTED = 12;
const FLOORS = [0.99, 0.98, 0.96, 0.9, 0.8, 0.6, 0.4, 0.2, 0];
const TICKS = [0, 1, 2, 3, 4];
const DOTS = {
  precision: { class: "precision positive", r: 4, cy: "50%" },
  recall: { class: "recall negative", r: 6, cy: "50%" },
};

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** A segment's name, which leads to its findings. */
function segmentLink(page, { by, value }) {
  if (value === null) return muted("(all others)");
  const query = by === "data-source" ? { data_source: value } : { segment: `${by}=${value}` };
  const isTotal = by === "source-pair" && value === "across";
  const name = isTotal ? "Across sources" : value ? id(value) : "(none)";
  return h("a", { href: page.link("findings", query) }, name);
}

/** A dot and a ring for each row, on one axis. Unlike a bar, a dot needs no zero. */
function chart(page, rows) {
  const scored = rows.filter((row) => row.f1 !== null).slice(0, CHARTED);
  if (!scored.length) return null;
  const known = (row) => ["recall", "precision"].filter((name) => row[name] !== null);
  const least = Math.min(...scored.flatMap((row) => known(row).map((name) => row[name])));
  const floor = FLOORS.find((each) => each <= least);
  const at = (value) => `${(100 * (value - floor)) / (1 - floor)}%`;
  const ticks = TICKS.map((n) => floor + (n * (1 - floor)) / TICKS.at(-1));
  const dot = (name, cx) => svg("circle", { ...DOTS[name], cx });
  const gap = (x1, x2) => svg("line", { class: "gap", x1, x2, y1: "50%", y2: "50%" });
  const line = (row) =>
    svg(
      "svg",
      {
        role: "img",
        "aria-label": `Precision ${score(row.precision)}, recall ${score(row.recall)}`,
      },
      ticks.map((tick) => svg("line", { x1: at(tick), x2: at(tick), y1: 0, y2: "100%" })),
      known(row).length === 2 && gap(at(row.precision), at(row.recall)),
      known(row).map((name) => dot(name, at(row[name]))),
    );
  const label = (tick) => svg("text", { x: at(tick), y: "70%" }, String(Number(tick.toFixed(4))));
  const key = (name, label) => h("span", svg("svg", { class: "swatch" }, dot(name, "50%")), label);
  return h(
    "figure.dots",
    scored.map((row) => [h("span.name", segmentLink(page, row)), line(row)]),
    h("span"),
    svg("svg", { "aria-hidden": "true" }, ticks.map(label)),
    h(
      "figcaption",
      key("precision", "Precision"),
      key("recall", "Recall"),
      rows.length > CHARTED && h("span", `The first ${scored.length} rows below`),
    ),
  );
}

export function segmentScores(page, { segments, sample }) {
  const most = segments.reduce((n, row) => Math.max(n, row.new_positive, row.new_negative), 0);
  const scored = (name, field) => figureColumn(name, (row) => row[field], score, true);
  const counted = (name, field, format) => figureColumn(name, (row) => row[field], format);
  const worst = ["precision", "recall"].filter((name) =>
    segments.some((row) => row[`worst_case_${name}`] !== null),
  );
  const columns = [
    nameColumn(
      "Segment",
      (row) => row.value,
      (row) => segmentLink(page, row),
    ),
    scored("Precision", "precision"),
    scored("Recall", "recall"),
    scored("F1", "f1"),
    ...worst.map((name) => scored(`Worst ${name}`, `worst_case_${name}`)),
    counted("Records", "records"),
    counted("New positives", "new_positive", (pairs) => barred(pairs, most, "positive")),
    counted("New negatives", "new_negative", (pairs) => barred(pairs, most, "negative")),
  ];
  const notes = [
    sample && "The prior is a sample, so these describe its records, and are no estimates.",
    worst.length > 0 &&
      "These are shared-only. The worst case adds the records that one side lacks, and those whose segment is not known.",
  ];
  return [
    sortable(page, SEGMENTS, columns, segments, (rows) => chart(page, rows)),
    h("p.marks", notes.filter(Boolean).join(" ") || null),
  ];
}
