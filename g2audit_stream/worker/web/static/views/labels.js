import { h, show } from "../dom.js";
import { count } from "../format.js";
import { choices, empty, heading, id, notice } from "../parts/blocks.js";
import { keyed } from "../parts/keys.js";
import { labelsTable } from "../parts/labels.js";
import { ERRORS } from "../parts/listings.js";
import { pager } from "../parts/pager.js";
import { filtersOf, justReviewed, reviewOf, STATES } from "../parts/queue.js";

const KINDS = [
  ["all", "All"],
  ...Object.entries(ERRORS).map(([error, { name }]) => [error, name]),
  ["conflicts", "Conflicts"],
];

export function labels(page) {
  const { error, conflicts, match_key } = page.query;
  const [filters, review] = [filtersOf(page.query), reviewOf(page)];
  const hrefOf = (changed) => page.link("labels", { ...filters, ...changed });
  const start = h("span");
  const list = pager({
    page,
    field: "labels",
    read: (cursor) => page.get("labels", { ...filters, review, cursor }),
    draw(rows, { total }, { answers, address }) {
      const after = Object.assign({}, ...answers.map((each) => each.after));
      const queued = ({ id }) =>
        page.link(`labels/${id}`, { ...filters, ...address, after: after[id] });
      const begin = rows[0] && h("a.button", { href: queued(rows[0]) }, "Start reviewing");
      show(start, begin && keyed("j", begin));
      if (!total) return empty(review === "open" ? "Nothing is left to review" : "No label matches");
      return [labelsTable(page, rows, queued), h("p.marks", `${count(total)} in all`)];
    },
  });
  const about = conflicts
    ? "Labels that other labels contradict. A pair that is labelled both ways is not counted."
    : "Labelled pairs that the newer side contradicts.";
  const refresh = h("button", { onclick: () => list.restart() }, "Refresh");
  const anyKey = h("a", { href: hrefOf({ match_key: null }) }, "Show all");
  page.root.append(
    heading("Labels", about, refresh, start),
    justReviewed(page, list.restart),
    h(
      "div.kinds",
      choices("Review", STATES, review ?? "all", (state) =>
        hrefOf({ review: state === "open" ? null : state }),
      ),
      choices("Kind", KINDS, conflicts ? "conflicts" : (error ?? "all"), (kind) =>
        hrefOf({ error: kind in ERRORS ? kind : null, conflicts: kind === "conflicts" || null }),
      ),
    ),
    match_key ? notice("info", "Only those of match key ", id(match_key), ". ", anyKey) : "",
    h("div.card", list.element),
  );
}
