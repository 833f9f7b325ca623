// A finding's records as a table, in blocks that both sides keep together.

import { h } from "../dom.js";
import { count, counted, NONE } from "../format.js";
import { column, id, muted } from "./blocks.js";
import { keyed } from "./keys.js";
import { entityLink, recordCell } from "./listings.js";
import { agreementKey, attributeColumns, partlyNote } from "./records.js";

const PARTS = 12;
const [UNFOLDED_ROWS, FOLDED_ROWS] = [16, 3];
const OUTSIDE = "Outside this finding, the baseline has these in the same entities";

export const nameOf = ({ data_source, record_id }) => JSON.stringify([data_source, record_id]);

/** Equal for the records of one entity, and null where the side lacks the record. */
export const homeOf = (side) => (record) =>
  record[side] && (record[side].entity_id === null ? nameOf(record) : `=${record[side].entity_id}`);

/** Short names for a side's entities, from 1, which stay the same from page to page. */
export function numbering(side) {
  const numbers = new Map();
  return (record) => {
    const home = homeOf(side)(record);
    if (!numbers.has(home)) numbers.set(home, numbers.size + 1);
    return numbers.get(home);
  };
}

const letters = (n) =>
  (n > 26 ? letters(Math.floor((n - 1) / 26)) : "") + String.fromCharCode(65 + ((n - 1) % 26));
const isOutside = (record) => !record.result;

/** By newer entity and then prior, with the finding's own first. `smallFirst` leads with strays. */
function blocksOf(records, finding, smallFirst) {
  const isOwn = (record) => record[finding.side]?.entity_id === finding.entity_id;
  const weight = (group) => {
    const own = group.filter((record) => isOwn(record) && record.prior && record.newer).length;
    return own ? (smallFirst ? 1 + 1 / own : own + group.length / 1e6) : group.length / 1e6;
  };
  const by = (side) => (some) =>
    [...Map.groupBy(some, homeOf(side)).values()].toSorted(
      (a, b) => Boolean(b[0][side]) - Boolean(a[0][side]) || weight(b) - weight(a),
    );
  return [
    ...by("newer")(records.filter((record) => !isOutside(record))).flatMap(by("prior")),
    ...by("prior")(records.filter(isOutside)).flatMap(by("newer")),
  ];
}

/**
 * The first few show the block's commonest values between them. So the first is typical of it, and
 * if it holds a second person, that one comes next.
 */
function typicalFirst(block) {
  const valuesOf = ({ attributes }) =>
    Object.entries(attributes).flatMap((pair) => (pair[1] ? [JSON.stringify(pair)] : []));
  const unshown = Map.groupBy(block.flatMap(valuesOf), (value) => value);
  const news = (record) => valuesOf(record).reduce((n, v) => n + (unshown.get(v)?.length ?? 0), 0);
  const [firsts, rest] = [[], [...block]];
  while (rest.length && firsts.length < FOLDED_ROWS) {
    const scores = rest.map(news);
    firsts.push(...rest.splice(scores.indexOf(Math.max(...scores)), 1));
    for (const value of valuesOf(firsts.at(-1))) unshown.delete(value);
  }
  return [...firsts, ...rest];
}

/**
 * `numbers` has a `numbering` for each side. `groupField(records)` is given while regrouping.
 * So that the blocks can be compared at a glance, long ones are folded unless `isUnfolded`.
 */
export function findingTable(page, records, options) {
  const { finding, isPaged, numbers, groupField, isUnfolded, toggleFold } = options;
  const blocks = blocksOf(records, finding, isPaged).map(typicalFirst);
  const isLong = (block) => records.length > UNFOLDED_ROWS && block.length > FOLDED_ROWS + 1;
  const side = (name, title, sign) =>
    column(title, (record, isFirst) =>
      record[name]
        ? h(
            "span.home",
            h(`span.sign.${name}`, sign(numbers[name](record))),
            isFirst && entityLink(page, name, record[name].entity_id),
          )
        : muted("absent"),
    );
  const key = (name, title) =>
    records.some((record) => record[name]?.match_key) &&
    column(title, (record) => (record[name]?.match_key ? id(record[name].match_key) : muted(NONE)));
  const columns = [
    groupField && column("Group", (record) => groupField([record])),
    side("prior", "Baseline", String),
    side("newer", "Engine", letters),
    ...attributeColumns(records),
    column("Record", (record) => recordCell(page, record)),
    key("newer", "Engine's key"),
    key("prior", "Baseline's key"),
  ].filter(Boolean);
  const line = (record, at) =>
    h(
      "tr",
      { "data-key": nameOf(record) },
      columns.map(({ cell }) => h("td", cell(record, at === 0))),
    );
  const across = (key, text, first) =>
    h(
      "tr.across",
      { "data-key": key },
      first && h("td", first),
      h("td", { colspan: columns.length - Boolean(first) }, text),
    );
  const firstOutside = blocks.find(([record]) => isOutside(record));

  function body(block) {
    const rows = isLong(block) && !isUnfolded ? block.slice(0, FOLDED_ROWS) : block;
    const whole = groupField && block.length > 1 && groupField(block);
    const more = `and ${count(block.length - rows.length)} more`;
    return [
      block === firstOutside &&
        h("tbody.divider", { "data-key": "-" }, across("-", h("span", OUTSIDE))),
      h(
        isOutside(block[0]) ? "tbody.outside" : "tbody",
        { "data-key": nameOf(block[0]) },
        whole &&
          across("all", `All ${count(block.length)}${isPaged ? " on this page" : ""}`, whole),
        rows.map(line),
        rows !== block && across("more", h("button.link", { onclick: toggleFold }, more)),
      ),
    ];
  }

  const head = columns.map(({ name }) => h("th", { scope: "col" }, name));
  const fold = h("button.small", { onclick: toggleFold }, isUnfolded ? "Fold" : "Show all records");
  return [
    partlyNote(records),
    h("div.scrolls.records", h("table.blocks", h("thead", h("tr", head)), blocks.map(body))),
    h("div.table-foot", agreementKey(records), blocks.some(isLong) && keyed("a", fold)),
  ];
}

/** The sizes of a large finding's parts, the largest first. */
export function partsList(page, finding, parts) {
  const side = finding.side === "prior" ? "newer" : "prior";
  const shown = parts.toSorted((a, b) => b.records - a.records).slice(0, PARTS);
  const rest = finding.shared - shown.reduce((sum, { records }) => sum + records, 0);
  const more = finding.parts - shown.length;
  const oneSided = finding.size - finding.shared;
  const item = (records, ...where) => h("li", h("strong", count(records)), " ", muted(...where));
  return h(
    "ul.parts",
    shown.map(({ entity_id, records, others }) =>
      item(
        records,
        "in ",
        entityLink(page, side, entity_id),
        others > 0 && `, with ${count(others)} more`,
      ),
    ),
    more > 0 && item(rest, `in ${counted(more, shown.length ? "more part" : "part")}`),
    oneSided > 0 && item(oneSided, `not on the ${side} side`),
  );
}
