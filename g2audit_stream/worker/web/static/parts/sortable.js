// A table that sorts by any column, a page at a time.

import { h } from "../dom.js";
import { currentRoute, keepInAddress } from "../routes.js";
import { column, figure, table } from "./blocks.js";
import { pager } from "./pager.js";

const ROWS_PER_PAGE = 25;
const collator = new Intl.Collator("en", { numeric: true });

/** A column of names, which sorts upwards at first. */
export const nameColumn = (name, key, cell) => ({ ...column(name, cell), key, rising: true });

/** A column of figures. It sorts downwards at first, unless the low ones are the worst. */
export const figureColumn = (name, key, format, rising = false) => ({
  ...figure(name, key, format),
  key,
  rising,
});

/**
 * Rows stay in their order until a heading is chosen. The address keeps the order and the page,
 * under `name`. `above(rows)` draws more for each page.
 */
export function sortable(page, name, columns, all, above = () => null) {
  let [rows, chosen, rising] = [all, null, false];
  const [present, key] = [columns.filter(Boolean), `${name}_sort`];
  const orderOf = (column, rises) => `${rises ? "" : "-"}${column.name}`;
  for (const column of present)
    for (const rises of [true, false])
      if (currentRoute().query[key] === orderOf(column, rises)) sort(column, rises);

  function choose(column) {
    sort(column, column === chosen ? !rising : column.rising);
    keepInAddress({ [key]: orderOf(chosen, rising) });
    list.restart();
  }

  function sort(column, rises) {
    [chosen, rising] = [column, rises];
    const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
    rows = all.toSorted((first, second) => {
      const [a, b] = [column.key(first), column.key(second)];
      if (a === null || b === null) return (a === null) - (b === null);
      return rising ? compare(a, b) : compare(b, a);
    });
  }

  function draw(some) {
    const headed = present.map((column) => ({
      ...column,
      name: h("button.sort", { onclick: () => choose(column) }, column.name),
    }));
    const drawn = table(headed, some);
    const heading = drawn.querySelectorAll("th")[present.indexOf(chosen)];
    heading?.setAttribute("aria-sort", rising ? "ascending" : "descending");
    return [above(some), drawn];
  }

  function read(cursor) {
    const start = Number(cursor) || 0;
    const end = start + ROWS_PER_PAGE;
    return { rows: rows.slice(start, end), next: end < rows.length ? end : null };
  }

  const list = pager({ page, name, field: "rows", read, draw });
  return list.element;
}
