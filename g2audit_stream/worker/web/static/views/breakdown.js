import { Refusal } from "../api.js";
import { h, show } from "../dom.js";
import { count, moment, percent } from "../format.js";
import { barred, card, empty, heading, id, loading, muted, problem } from "../parts/blocks.js";
import { changes, select } from "../parts/forms.js";
import { placeKeys } from "../parts/pager.js";
import { SEGMENTS, segmentScores } from "../parts/segments.js";
import { figureColumn, nameColumn, sortable } from "../parts/sortable.js";
import { keepInAddress } from "../routes.js";

const PATIENCE_SECONDS = 600;
const EXACT_SIZES = 8;
const BY_SOURCE = [
  ["data-source", "Data source"],
  ["source-pair", "Source pair"],
];

// It may read every record, so it is asked for once, and again only by hand.
export async function breakdown(page) {
  const [body, readAt] = [h("div.stack"), muted()];
  const [change, scores] = [changes(), segments(page)];

  async function read() {
    show(readAt, "Reading…");
    await scores.read();
    const found = await page.get("breakdown", {}, PATIENCE_SECONDS);
    show(readAt, `As of ${moment(found.time)}${found.exact ? "" : ". The audit has changed since."}`);
    scores.element.hidden = !found.sizes.length;
    if (!found.sizes.length) return body.replaceChildren(h("div.card", empty("No records yet")));
    body.replaceChildren(
      card("By data source", shares(page, "data_source", found.data_sources)),
      card("By match key", shares(page, "match_key", found.match_keys)),
      card("Entity sizes", sizes(page, found.sizes)),
    );
  }

  const about =
    "Half of each wrong pair is put down to each of its two records, so the rows add up to the totals.";
  page.root.append(
    heading("Breakdown", about, readAt, change.button("button", "Refresh", read)),
    change.element,
    scores.element,
    body,
  );
  await change.run(read);
}

/** The choice goes into the address without leaving the view, which would read all of it again. */
function segments(page) {
  const [body, chooser] = [h("div"), h("div.fields", { onchange })];
  let [by, attributes] = [page.query.by ?? "data-source", []];

  function onchange({ target }) {
    by = target.value;
    keepInAddress({ by, ...Object.fromEntries(placeKeys(SEGMENTS).map((key) => [key, null])) });
    read();
  }

  async function read() {
    const asked = by;
    let drawn;
    body.replaceChildren(loading("Reading every record…"));
    try {
      const found = await page.get("segments", { by }, PATIENCE_SECONDS);
      attributes = found.attributes;
      drawn = found.segments.length ? segmentScores(page, found) : [empty("Nothing to score yet")];
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      drawn = [h("div.padded", problem(error))];
    }
    if (asked !== by) return;
    const names = new Set([...attributes, by].filter((n) => !BY_SOURCE.some(([own]) => own === n)));
    show(chooser, select("By", "by", [...BY_SOURCE, ...[...names].map((n) => [n, n])], by));
    body.replaceChildren(...drawn);
  }

  return { element: card("Scores by segment", body, chooser), read };
}

function shares(page, filter, all) {
  const most = Math.max(
    ...all.flatMap((row) => [row.new_positive, row.stranger_pairs, row.new_negative]),
  );
  const hasStrangers = all.some((row) => row.strangers);
  const name = (row) =>
    row.name === null
      ? muted("(all others)")
      : h(
          "a",
          { href: page.link("findings", { [filter]: row.name }) },
          row.name ? id(row.name) : "(none)",
        );
  const columns = [
    nameColumn("Name", (row) => row.name, name),
    figureColumn(
      "New positives",
      (row) => row.new_positive,
      (value) => barred(value, most, "positive"),
    ),
    hasStrangers &&
      figureColumn(
        "Stranger pairs",
        (row) => row.stranger_pairs,
        (value) => barred(value, most, "positive"),
      ),
    figureColumn(
      "New negatives",
      (row) => row.new_negative,
      (value) => barred(value, most, "negative"),
    ),
    figureColumn("Prior records", (row) => row.prior_records),
    figureColumn("Newer records", (row) => row.newer_records),
    figureColumn("Only prior", (row) => row.only_prior),
    figureColumn("Only newer", (row) => row.only_newer),
    figureColumn("Of those, matched", (row) => row.matched, percent),
    hasStrangers && figureColumn("Strangers", (row) => row.strangers),
  ];
  return sortable(page, filter, columns, all);
}

/** Larger sizes share a row for each doubling. */
function sizes(page, all) {
  const bands = Map.groupBy(all, ({ size }) =>
    size <= EXACT_SIZES ? size : 2 ** Math.ceil(Math.log2(size)),
  );
  const rows = [...bands].map(([top, held]) => {
    const sum = (side) => held.reduce((total, row) => total + row[side], 0);
    return {
      top,
      name: top <= EXACT_SIZES ? top : `${count(top / 2 + 1)} to ${count(top)}`,
      prior: sum("prior"),
      newer: sum("newer"),
    };
  });
  const most = Math.max(...rows.flatMap(({ prior, newer }) => [prior, newer]));
  // On a linear scale, the one runaway entity would be invisible beside the small ones.
  const bar = (tone) => (n) => barred(n, Math.log1p(most), tone, Math.log1p(n));
  const change = (n) => (n > 0 ? `+${count(n)}` : count(n).replace("-", "−"));
  const largest = (side) =>
    count(Math.max(0, ...all.filter((row) => row[side]).map(({ size }) => size)));
  const columns = [
    nameColumn(
      "Records",
      (row) => row.top,
      (row) => row.name,
    ),
    figureColumn("Prior entities", (row) => row.prior, bar("plain")),
    figureColumn("Newer entities", (row) => row.newer, bar("accent")),
    figureColumn("Change", (row) => row.newer - row.prior, change),
  ];
  const note = `Bars are on a log scale. The largest prior entity has ${largest("prior")} records, and the largest newer one ${largest("newer")}.`;
  return [h("div.wide-bars", sortable(page, "sizes", columns, rows)), h("p.marks", note)];
}
