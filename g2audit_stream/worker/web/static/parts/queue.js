// The review queue: what is left under a list's filters, and the way from each item to the next.
//
// Its place is in the address, as the listing's cursor `after` the item on show. Each step asks the
// server afresh, so it passes over what a colleague, or the last correction, has settled.

import { Refusal } from "../api.js";
import { h, show } from "../dom.js";
import { count, counted } from "../format.js";
import { every } from "../poll.js";
import { id, muted, notice, quote } from "./blocks.js";
import { countFindings } from "./counts.js";
import { changes } from "./forms.js";
import { keyed } from "./keys.js";
import { categoriesOf, ERRORS, VERDICTS } from "./listings.js";
import { placeKeys } from "./pager.js";
import { reviewer } from "./verdicts.js";

export const RECHECK_SECONDS = 5;
// A count that has to search is done again only after so many times the time that it took.
const RECOUNT_PATIENCE = 20;

// The name of an item's own pager, whose place the address has beside that of the list.
export const WITHIN = "records";

export const STATES = [
  ["open", "To review"],
  ["unsure", "Unsure"],
  ["confirmed", "Confirmed"],
  ["all", "All"],
];

let lastVerdict = null; // {review, href}, until the page after it has taken it
let lastCount = null;

export const filtersOf = ({ cursor, before, after, swap, ...filters }) => filters;

/** A list shows what is left to review, unless the address asks for more. */
export const reviewOf = (page) =>
  page.swap || page.query.review === "all" ? null : (page.query.review ?? "open");

/** Findings, as a kind of item for `queue`. `list` gives `{findings, after, next}`. */
export const FINDINGS = {
  section: "findings",
  list: (page, query) => page.get("findings", query),
  count: (page, filters, draw) =>
    countFindings(page, filters, (byReview, isWhole) => {
      const counts = byReview[filters.review ?? "open"]?.counts ?? {};
      const left = categoriesOf(filters).reduce((sum, name) => sum + (counts[name] ?? 0), 0);
      draw(left, isWhole);
    }),
};

/** `element` says what is left. Call `reviewed(review)` after a verdict on the item on show. */
export function queue(page, kind = FINDINGS) {
  const { after, ...listed } = page.query;
  for (const name of placeKeys(WITHIN)) delete listed[name];
  const filters = {
    ...filtersOf(listed),
    review: page.swap ? null : (reviewOf(page) ?? "open"),
  };
  const key = JSON.stringify([page.audit, page.swap, kind.section, filters]);
  const toList = page.link(kind.section, listed);
  const [left, change] = [h("strong"), changes()];

  /** The address of the first item from `cursor` on, other than the one on show. */
  async function firstFrom(cursor) {
    do {
      const found = await kind.list(page, { ...filters, cursor, limit: 2 });
      const item = found.findings.find(({ id }) => id !== page.id);
      if (item)
        return page.link(`${kind.section}/${item.id}`, { ...listed, after: found.after[item.id] });
      cursor = found.next;
    } while (cursor !== null);
    return null;
  }

  /** Past the end come those that were skipped. A load may have made the cursor useless. */
  async function following() {
    const unlessRefused = (error) => (error instanceof Refusal ? null : Promise.reject(error));
    return (after && (await firstFrom(after).catch(unlessRefused))) || (await firstFrom(null));
  }

  async function advance() {
    const href = await following();
    location.hash = href ?? page.link(kind.section, filtersOf(listed));
    history.replaceState({ isQueued: true }, "");
  }

  async function recount() {
    const began = Date.now();
    const say = (before, n) =>
      show(left, `${before}${count(n)} ${WORDS[filters.review] ?? "in all"}`);
    const known = lastCount?.key === key ? lastCount : null;
    if (known) say(began < known.until ? "About " : "", known.left);
    if (began < known?.until) return;
    await kind
      .count?.(page, filters, (n, isWhole) => {
        if (isWhole || !known) say(isWhole ? "" : "At least ", n);
        const taken = Date.now() - began;
        if (isWhole)
          lastCount = { key, left: n, until: began + (taken > 500) * RECOUNT_PATIENCE * taken };
      })
      .catch((error) => error instanceof Refusal || Promise.reject(error));
  }

  /** Offers to undo an earlier review of the item on show, and then calls `undone`. */
  function offerUndo(review, undone) {
    if (hasUndo()) return;
    const offer = undoable(page, review, async () => {
      verdict.replaceChildren();
      await Promise.all([undone(), recount()]);
    });
    verdict.replaceChildren(offer);
  }

  const verdict = justReviewed(page, recount);
  const hasUndo = () => Boolean(verdict.querySelector("button"));
  const back = h("button.small", { type: "button", onclick: () => history.back() }, "Back");
  const element = h(
    "div.stack",
    h(
      "div.queue",
      h("span", left, " ", h("a", { href: toList }, described(filters))),
      h(
        "span.tools",
        history.state?.isQueued && keyed("k", back),
        keyed("j", change.button("button.small", "Skip", advance)),
      ),
    ),
    change.element,
    verdict,
  );
  // Colleagues review and undo too.
  every(RECHECK_SECONDS, page.signal, recount);
  return {
    element,
    toList,
    hasUndo,
    offerUndo,
    async reviewed(review) {
      lastVerdict = { review, audit: page.audit, href: location.hash };
      if (lastCount?.key === key) lastCount.left = Math.max(0, lastCount.left - 1);
      page.feed.refresh();
      await advance();
    },
  };
}

const WORDS = { open: "left to review", unsure: "unsure", confirmed: "confirmed" };

function described({ error, category, order, review, ...search }) {
  const given = Object.entries(search).map(([name, value]) => [
    ` · ${name.replaceAll("_", " ")} `,
    value ? id(value) : "none",
  ]);
  return ["in ", category ?? ERRORS[error]?.name.toLowerCase() ?? "the list", given];
}

/**
 * The verdict that led to this page, with its undo. Only this page shows it. `undoneElsewhere` is
 * called if somebody else undoes it.
 */
export function justReviewed(page, undoneElsewhere) {
  const given = lastVerdict;
  lastVerdict = null;
  if (given?.audit !== page.audit) return h("div", { role: "status" });
  return undoable(page, given.review, () => (location.hash = given.href), undoneElsewhere);
}

function undoable(page, review, undone, undoneElsewhere = () => {}) {
  const [element, change] = [h("div", { role: "status" }), changes()];
  const undo = change.button("button", "Undo", async () => {
    await page.send("POST", `reviews/${review.id}/undo`, { reviewer: reviewer() });
    lastCount = null;
    page.feed.refresh();
    await undone();
  });
  element.append(
    notice(
      "good",
      h("a", { href: page.link("reviews", { review: review.id }) }, `Review ${review.id}`),
      `: ${VERDICTS[review.action].name}. `,
      review.records > 0 && `${counted(review.records, "record")} moved in the baseline. `,
      review.note ? [quote(review.note), " "] : null,
      keyed("z", undo),
    ),
    change.element,
  );
  every(RECHECK_SECONDS, page.signal, async () => {
    if (!element.contains(undo)) return;
    const { undone_by } = await page.get(`reviews/${review.id}`, { swap: null });
    if (!undone_by) return;
    show(element, muted(`Review ${review.id} was undone.`));
    lastCount = null;
    undoneElsewhere();
  }).catch(() => {});
  return element;
}
