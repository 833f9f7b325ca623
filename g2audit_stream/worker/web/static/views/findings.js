import { h, show } from "../dom.js";
import { capital, clock, count } from "../format.js";
import { choices, empty, heading, muted, notice } from "../parts/blocks.js";
import { input, searchForm, select } from "../parts/forms.js";
import { ERRORS, findingsTable, pairsOf } from "../parts/listings.js";
import { pager } from "../parts/pager.js";

const ORDERS = [
  ["damage", "Worst first"],
  ["recent", "Latest first"],
];

export function findings(page) {
  const { category, order, data_source, match_key } = page.query;
  const error =
    Object.keys(ERRORS).find((each) => ERRORS[each].categories.includes(category)) ??
    page.query.error;
  const filters = { error, category, order, data_source, match_key };
  const hrefOf = (changed) => page.link("findings", { ...filters, ...changed });
  const [kinds, readAt] = [h("div.kinds"), muted()];

  // The links are there before their figures, so that the chosen one keeps the focus.
  function showKinds({ counts, damage }) {
    const option = (value, label, n) => [value, [label, n && h("span.count", n)]];
    const hasStrangers = counts ? "strangers" in counts : page.feed.snapshot?.sample && !page.swap;
    const present = (kind) =>
      ERRORS[kind].categories.filter((name) => name !== "strangers" || hasStrangers);
    const errors = Object.entries(ERRORS).map(([kind, { name }]) =>
      option(kind, name, damage && pairsOf(kind, damage)),
    );
    const choose = (name, options, chosen, query) =>
      choices(name, [["all", "All"], ...options], chosen ?? "all", (value) =>
        hrefOf(query(value === "all" ? null : value)),
      );
    show(
      kinds,
      choose("Error", errors, error, (value) => ({ error: value, category: null })),
      Object.hasOwn(ERRORS, error) &&
        choose(
          "Category",
          present(error).map((name) => option(name, capital(name), counts && count(counts[name]))),
          category,
          (value) => ({ category: value }),
        ),
    );
  }

  function none() {
    if (error || data_source !== undefined || match_key !== undefined) {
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
    draw(rows, answer) {
      showKinds(answer);
      show(readAt, `As of ${clock(Date.now())}`);
      return rows.length ? findingsTable(page, rows) : none();
    },
  });
  showKinds({});
  const form = searchForm(
    hrefOf,
    "Filter",
    input("Data source", "data_source", data_source),
    input("Match key", "match_key", match_key),
    select("Order", "order", ORDERS, order),
  );
  const blank = [
    data_source?.trim() === "" && "data source",
    ["", "+"].includes(match_key?.trim()) && "match key",
  ].filter(Boolean);
  page.root.append(
    heading(
      "Findings",
      "The entities on which the two sides disagree.",
      readAt,
      h("button", { onclick: list.restart }, "Refresh"),
    ),
    h("div.filters", kinds, form),
    ...blank.map((name) =>
      notice("info", `Only findings with a record that has no ${name} are listed.`),
    ),
    h("div.card", list.element),
  );
}
