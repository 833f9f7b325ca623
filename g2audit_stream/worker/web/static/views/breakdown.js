import { h, show } from "../dom.js";
import { count, moment, percent } from "../format.js";
import {
  barred,
  card,
  column,
  empty,
  figure,
  heading,
  id,
  loading,
  muted,
  table,
} from "../parts/blocks.js";
import { changes } from "../parts/forms.js";
import { pager } from "../parts/pager.js";

const PATIENCE_SECONDS = 600;
const ROWS_PER_PAGE = 25;
const EXACT_SIZES = 8;

// It reads every record, so it is asked for once, and again only by hand.
export async function breakdown(page) {
  const [body, readAt] = [h("div.stack", loading("Reading every record…")), muted()];
  const change = changes();

  async function read() {
    show(readAt, "Reading…");
    const found = await page.get("breakdown", {}, PATIENCE_SECONDS);
    show(readAt, `As of ${moment(found.time)}${found.exact ? "" : ", while the stream moved"}`);
    if (!found.sizes.length) return body.replaceChildren(h("div.card", empty("No records yet")));
    body.replaceChildren(
      card("By data source", shares(page, "data_source", found.data_sources)),
      card("By match key", shares(page, "match_key", found.match_keys)),
      card("Entity sizes", sizes(found.sizes)),
    );
  }

  const about =
    "Half of each wrong pair is put down to each of its two records, so the rows add up to the totals.";
  page.root.append(
    heading("Breakdown", about, readAt, change.button("button", "Refresh", read)),
    change.element,
    body,
  );
  await change.run(read);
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
    column("Name", name),
    figure(
      "New positives",
      (row) => row.new_positive,
      (value) => barred(value, most, "positive"),
    ),
    hasStrangers &&
      figure(
        "Stranger pairs",
        (row) => row.stranger_pairs,
        (value) => barred(value, most, "positive"),
      ),
    figure(
      "New negatives",
      (row) => row.new_negative,
      (value) => barred(value, most, "negative"),
    ),
    figure("Prior records", (row) => row.prior_records),
    figure("Newer records", (row) => row.newer_records),
    figure("Only prior", (row) => row.only_prior),
    figure("Only newer", (row) => row.only_newer),
    figure("Of those, matched", (row) => row.matched, percent),
    hasStrangers && figure("Strangers", (row) => row.strangers),
  ];
  function read(cursor) {
    const end = (cursor ?? 0) + ROWS_PER_PAGE;
    return { rows: all.slice(cursor ?? 0, end), next: end < all.length ? end : null };
  }
  return pager({ field: "rows", read, draw: (rows) => table(columns, rows) }).element;
}

/** Larger sizes share a row for each doubling. */
function sizes(all) {
  const bands = Map.groupBy(all, ({ size }) =>
    size <= EXACT_SIZES ? size : 2 ** Math.ceil(Math.log2(size)),
  );
  const rows = [...bands].map(([top, held]) => {
    const sum = (side) => held.reduce((total, row) => total + row[side], 0);
    return {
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
    column("Records", (row) => row.name),
    figure("Prior entities", (row) => row.prior, bar("plain")),
    figure("Newer entities", (row) => row.newer, bar("accent")),
    figure("Change", (row) => row.newer - row.prior, change),
  ];
  const note = `Bars are on a log scale. The largest prior entity has ${largest("prior")} records, and the largest newer one ${largest("newer")}.`;
  return [h("div.wide-bars", table(columns, rows)), h("p.marks", note)];
}
