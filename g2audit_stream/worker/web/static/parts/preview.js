// All that a correction would change in the baseline.

import { h } from "../dom.js";
import { capital, count, counted, NONE } from "../format.js";
import { column, figure, id, muted, quote, table } from "./blocks.js";
import { entityLink, recordLink } from "./listings.js";

export function previewTable(page, preview) {
  const { records, pairs_joined, pairs_parted, entities, more, overrules } = preview;
  const some = (names, all) =>
    all
      ? h(
          "span.names",
          names.map((name) => recordLink(page, name)),
          all > names.length && muted(`and ${count(all - names.length)} more`),
        )
      : muted(NONE);
  const columns = [
    column("Prior entity", (row) =>
      row.before ? entityLink(page, "prior", row.entity_id) : muted("new"),
    ),
    figure(
      "Records",
      (row) => row,
      ({ before, after }) => `${count(before)} → ${count(after)}`,
    ),
    column("Loses", (row) => some(row.loses, row.lost)),
    column("Gains", (row) => some(row.gains, row.after - row.before + row.lost)),
  ];
  return [
    table(columns, entities),
    h(
      "p.marks",
      more > 0 && `And ${counted(more, "more entity", "more entities")}. `,
      `${counted(records, "record")} moved · ${counted(pairs_joined, "pair")} joined · ${counted(pairs_parted, "pair")} parted`,
    ),
    overrules.length > 0 && h("p.marks", h("span", overruledWords(page, overrules))),
  ];
}

/** In a few words, for a button. They name the entities that it cuts, other than the finding's. */
export function previewWords(preview, finding) {
  const { records, pairs_joined, pairs_parted, entities, more, overrules } = preview;
  const own = finding?.side === "prior" ? finding.entity_id : undefined;
  const cut = entities.filter(
    ({ entity_id, before, lost }) => lost > 0 && lost < before && entity_id !== own,
  );
  const cuts =
    cut.length === 1
      ? `, ${count(cut[0].lost)} out of an entity of ${count(cut[0].before)}`
      : `, out of ${count(cut.length)}${more && cut.length === entities.length ? " or more" : ""} larger entities`;
  const pairs = [
    pairs_joined > 0 && `joins ${counted(pairs_joined, "pair")}`,
    pairs_parted > 0 && `parts ${counted(pairs_parted, "pair")}`,
  ];
  const effect = capital(pairs.filter(Boolean).join(" and ") || "changes no pair");
  const overruled = overrules.length ? `. Overrules ${reviewsIn(overrules)}` : "";
  return `${effect}: moves ${counted(records, "record")}${cut.length ? cuts : ""}${overruled}`;
}

export const reviewsIn = (overrules) =>
  overrules.length === 1 ? `review ${overrules[0].review}` : counted(overrules.length, "review");

/** A sentence for each confirmation that a correction would overrule. */
export const overruledWords = (page, overrules) =>
  overrules.map(({ review, finding, reviewer, note }) => [
    "This overrules ",
    h("a", { href: page.link("reviews", { review }) }, `review ${review}`),
    reviewer ? [" by ", h("bdi", reviewer)] : null,
    ", which confirmed ",
    id(finding),
    note ? [": ", quote(note), " "] : ". ",
  ]);
