import { Refusal } from "../api.js";
import { h, show } from "../dom.js";
import { capital, clock, count } from "../format.js";
import { choices, empty, heading, id, muted, notice } from "../parts/blocks.js";
import { countFindings, searchOf, summed } from "../parts/counts.js";
import { input, searchForm, select, suggesting } from "../parts/forms.js";
import { keyed } from "../parts/keys.js";
import { categoriesOf, ERRORS, findingsTable, pairsOf } from "../parts/listings.js";
import { pager } from "../parts/pager.js";
import { filtersOf, justReviewed, reviewOf, STATES } from "../parts/queue.js";

const ORDERS = [
  ["damage", "Worst first"],
  ["recent", "Latest first"],
];

export function findings(page) {
  const { category, order, data_source, match_key, segment } = page.query;
  const error =
    Object.keys(ERRORS).find((each) => ERRORS[each].categories.includes(category)) ??
    page.query.error;
  const [filters, review] = [{ ...filtersOf(page.query), error }, reviewOf(page)];
  const hrefOf = (changed) => page.link("findings", { ...filters, ...changed });
  const [kinds, readAt, start] = [h("div.kinds"), muted(), h("span")];
  let [byReview, counting] = [null, 0];

  // The links are there before their figures, so that the chosen one keeps the focus.
  function showKinds(isWhole) {
    const inState = (state) => summed(state ? [byReview[state]] : Object.values(byReview));
    const { counts, damage } = byReview ? inState(review) : {};
    const option = (value, label, n) => [
      value,
      [label, n && h("span.count", isWhole ? n : `≥ ${n}`)],
    ];
    const hasStrangers = counts ? "strangers" in counts : page.feed.snapshot?.sample && !page.swap;
    const present = (kind) =>
      ERRORS[kind].categories.filter((name) => name !== "strangers" || hasStrangers);
    const errors = Object.entries(ERRORS).map(([kind, { name }]) =>
      option(kind, name, damage && pairsOf(kind, damage)),
    );
    const states = STATES.map(([state, name]) => {
      const own = byReview && inState(state === "all" ? null : state).counts;
      const n = own && categoriesOf(filters).reduce((sum, each) => sum + (own[each] ?? 0), 0);
      return option(state, name, own && count(n));
    });
    const choose = (name, options, chosen, query) =>
      choices(name, [["all", "All"], ...options], chosen ?? "all", (value) =>
        hrefOf(query(value === "all" ? null : value)),
      );
    show(
      kinds,
      !page.swap &&
        choices("Review", states, review ?? "all", (state) =>
          hrefOf({ review: state === "open" ? null : state }),
        ),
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

  function recount() {
    const mine = ++counting;
    countFindings(page, filters, (sums, isWhole) => {
      if (mine !== counting) return;
      byReview = sums;
      showKinds(isWhole);
    }).catch((failure) => failure instanceof Refusal || Promise.reject(failure));
  }

  function none({ counts }) {
    if (!Object.values(counts).some(Boolean)) {
      const why = page.feed.snapshot?.records.shared
        ? "Both sides group their shared records alike."
        : "No record is on both sides yet.";
      return empty("No findings", h("p", why));
    }
    const isFiltered = error || Object.keys(searchOf(filters)).length > 0;
    const wider = isFiltered
      ? h("a", { href: page.link("findings") }, "Clear the filters")
      : h("a", { href: hrefOf({ review: "all" }) }, "See all findings");
    return empty(
      review === "open" ? "Nothing is left to review" : "No finding matches",
      h("p", wider),
    );
  }

  // The list holds still while it is read.
  const list = pager({
    page,
    field: "findings",
    read: (cursor) => page.get("findings", { ...filters, review, cursor }),
    draw(rows, answer, { answers, address }) {
      const after = Object.assign({}, ...answers.map((each) => each.after));
      const queued = ({ id }) =>
        page.link(`findings/${id}`, { ...filters, ...address, after: after[id] });
      show(readAt, `As of ${clock(Date.now())}`);
      const first = rows.find((row) => review || !(row.confirmed || row.unsure));
      const begin =
        first && !page.swap && h("a.button", { href: queued(first) }, "Start reviewing");
      show(start, begin && keyed("j", begin));
      return rows.length ? findingsTable(page, rows, queued) : none(answer);
    },
  });
  showKinds();
  recount();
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
  const refresh = () => (recount(), list.restart());
  page.root.append(
    heading(
      "Findings",
      "The entities on which the two sides disagree.",
      readAt,
      h("button", { onclick: refresh }, "Refresh"),
      start,
    ),
    justReviewed(page, refresh),
    h("div.filters", kinds, suggesting(page, form)),
    ...blank.map((name) =>
      notice("info", `Only findings with a record that has no ${name} are listed.`),
    ),
    ...(segment ? [inSegment(segment, hrefOf({ segment: null }))] : []),
    h("div.card", list.element),
  );
}

const inSegment = (segment, href) =>
  notice(
    "info",
    "Only findings with records in the segment ",
    id(segment),
    " are listed. ",
    h("a", { href }, "Drop this filter"),
  );
