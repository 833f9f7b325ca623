// Records with their attributes. The server says which values agree.

import { h } from "../dom.js";
import { NONE } from "../format.js";
import { column, id, muted, table } from "./blocks.js";

// An underline tells each kind too, for those who cannot tell the colours apart.
const AGREEMENTS = {
  common: "the commonest value",
  shared: "another value that several share",
  unique: "in one record only",
};
const PARTLY = {
  ...AGREEMENTS,
  common: "the commonest of those compared",
  unique: "once among those compared",
};

const isPartly = (records) => records.some((record) => record.partly_compared);
const meanings = (records) => (isPartly(records) ? PARTLY : AGREEMENTS);

/** It goes above the table, since the key is a long way down. */
export const partlyNote = (records) =>
  isPartly(records) &&
  h(
    "p.marks",
    "There are too many records to compare them all, so a value that is marked red may be on other pages too.",
  );

export const hasAttributes = (records) => Object.keys(records[0]?.attributes ?? {}).length > 0;

/** Opens the record in the user's own system, if the audit has a link for it. */
export const ownLink = ({ link, record_id }) =>
  link &&
  h(
    "a.own-link",
    {
      href: link,
      target: "_blank",
      rel: "noopener noreferrer",
      title: "Open in your own system",
      "aria-label": `Open ${record_id} in your own system`,
    },
    "↗",
  );

function value(record, name) {
  const [text, agreement] = [record.attributes[name], record.agreement[name]];
  if (!text) return muted(NONE);
  return h(`bdi.attribute.${agreement ?? "lone"}`, { title: meanings([record])[agreement] }, text);
}

/** A column for each attribute, for `table`. */
export const attributeColumns = (records) =>
  Object.keys(records[0]?.attributes ?? {}).map((name) =>
    column(id(name), (record) => value(record, name)),
  );

/** What the marks on these records' values mean. */
export function agreementKey(records) {
  const used = new Set(records.flatMap((record) => Object.values(record.agreement)));
  const marks = Object.entries(meanings(records)).filter(([kind]) => used.has(kind));
  return (
    marks.length > 0 &&
    h(
      "p.marks",
      marks.map(([kind, meaning]) => h(`span.attribute.${kind}`, meaning)),
    )
  );
}

/** The table of records: the `before` columns, each attribute, and the `after` columns. */
export const attributesTable = (records, before, after = [], keyOf = undefined) => [
  partlyNote(records),
  h("div.records", table([...before, ...attributeColumns(records), ...after], records, keyOf)),
  agreementKey(records),
];
