// The headline scores. They never appear without what they leave unjudged.

import { h } from "../dom.js";
import { count, counted, percent, score } from "../format.js";
import { notice } from "./blocks.js";

export const headlineOf = ({ scores }) => scores.estimated ?? scores.pairwise;
export const isSharedOnly = ({ scores, pairs }) => !scores.estimated && pairs.outside > 0;
export const standardError = (error) =>
  error === null ? "no standard error" : `± ${score(error)} standard error`;

export function headline(page, snapshot) {
  const { scores, records, pairs, unjudged, caveat } = snapshot;
  const { estimated } = scores;
  const { precision, recall, f1 } = headlineOf(snapshot);
  const oneSided = (side, text) => h("a", { href: page.link("one-sided", { side }) }, text);
  const basis = estimated ? "estimated" : isSharedOnly(snapshot) && "shared-only";

  let notes = [
    counted(pairs.new_positive, "new positive"),
    counted(pairs.new_negative, "new negative"),
    "pairwise",
  ];
  if (estimated) {
    notes = [
      standardError(estimated.precision_error),
      standardError(estimated.recall_error),
      `from a sample of ${snapshot.sample}`,
    ];
  } else if (basis) {
    notes[0] = `${score(scores.worst_case_precision)} at worst`;
  }
  const matched = records.only_newer
    ? oneSided("newer", `${percent(unjudged.matched)} are matched`)
    : "records not judged";
  const covered = records.only_prior
    ? oneSided("prior", `${count(records.only_prior)} only in prior`)
    : `${count(records.shared)} shared`;
  return [
    h(
      "div.headline",
      h(
        "dl.tiles.leading",
        tile("Precision", basis, score(precision), notes[0]),
        tile("Recall", estimated && basis, score(recall), notes[1]),
        tile("F1", basis, score(f1), notes[2]),
      ),
      h(
        "dl.tiles",
        tile("Coverage", null, percent(records.coverage), covered),
        tile("Only newer", null, count(records.only_newer), matched),
        tile(
          "Outside pairs",
          null,
          count(pairs.outside),
          estimated ? "with unlabelled records" : "not judged",
        ),
      ),
    ),
    caveat && notice(estimated ? "info" : "warning", caveat),
  ];
}

const tile = (name, basis, value, note) =>
  h(
    "div.tile",
    h("dt", name, basis && [" ", h("span.basis", basis)]),
    h("dd.value", value),
    h("dd.muted", note),
  );
