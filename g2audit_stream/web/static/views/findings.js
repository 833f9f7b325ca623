import { h, show } from "../dom.js";
import { capital, clock, count } from "../format.js";
import { choices, empty, heading, muted, notice } from "../parts/blocks.js";
import { input, searchForm, select } from "../parts/forms.js";
import { CATEGORIES, findingsTable } from "../parts/listings.js";
import { pager } from "../parts/pager.js";

const ORDERS = [
  ["damage", "Worst first"],
  ["recent", "Latest first"],
];

export function findings(page) {
  const { category, order, data_source, match_key } = page.query;
  const filters = { category, order, data_source, match_key };
  const hrefOf = (changed) => page.link("findings", { ...filters, ...changed });
  const [categories, readAt] = [h("div"), muted()];

  function showCategories(counts) {
    const names = Object.keys(CATEGORIES).filter(
      (name) => name !== "strangers" || (page.feed.snapshot?.sample && !page.swap),
    );
    const total = counts && Object.values(counts).reduce((sum, n) => sum + n, 0);
    const option = (value, label, n) => [value, [label, counts && h("span.count", count(n ?? 0))]];
    const options = [
      option("all", "All", total),
      ...names.map((name) => option(name, capital(name), counts?.[name])),
    ];
    show(
      categories,
      choices("Category", options, category ?? "all", (value) =>
        hrefOf({ category: value === "all" ? null : value }),
      ),
    );
  }

  function none() {
    if (category || data_source !== undefined || match_key !== undefined) {
      return empty(
        "No finding matches",
        h("p", h("a", { href: page.link("findings") }, "Clear the filters")),
      );
    }
    const why = page.feed.snapshot?.records.shared
      ? "Both sides group their shared records alike."
      : "No record is on both sides yet.";
    return empty("No findings", h("p", why));
  }

  // The list holds still while it is read.
  const list = pager({
    field: "findings",
    read: (cursor) => page.get("findings", { ...filters, cursor }),
    draw(rows, { counts }) {
      showCategories(counts);
      show(readAt, `As of ${clock(Date.now())}`);
      return rows.length ? findingsTable(page, rows) : none();
    },
  });
  showCategories(null);
  const form = searchForm(
    hrefOf,
    "Filter",
    input("Data source", "data_source", data_source),
    input("Match key", "match_key", match_key),
    select("Order", "order", ORDERS, order),
  );
  const blank = (data_source === "" && "data source") || (match_key === "" && "match key");
  page.root.append(
    heading(
      "Findings",
      "The entities on which the two sides disagree.",
      readAt,
      h("button", { onclick: list.restart }, "Refresh"),
    ),
    h("div.filters", categories, form),
    blank ? notice("info", `Only findings with a record that has no ${blank} are listed.`) : "",
    h("div.card", list.element),
  );
}
