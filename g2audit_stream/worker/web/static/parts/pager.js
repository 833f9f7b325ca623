// Paging by cursor, one page on show at a time.

import { Refusal } from "../api.js";
import { h, show } from "../dom.js";
import { count } from "../format.js";
import { loading, problem } from "./blocks.js";

// The API bounds the work of a request, so a filtered page may be short or empty before the end.
const REQUESTS_PER_PAGE = 20;
const ENOUGH_ROWS = 25;

/**
 * `read(cursor)` gives an answer with `next` and a list under `field`. `draw(rows, answer)`
 * gives what to show, and `failed(refusal)` may explain a refusal. `reload` reads this page again,
 * and `restart` the first.
 */
export function pager({ field, read, draw, failed = () => null }) {
  const body = h("div", loading());
  const controls = h("div.pager");
  const element = h("div", body, controls);
  let trail = [{ cursor: null, before: 0 }];
  let turn = 0;

  async function fill(cursor) {
    const answer = await read(cursor);
    let { next, [field]: rows } = answer;
    for (let n = 1; next !== null && rows.length < ENOUGH_ROWS && n < REQUESTS_PER_PAGE; n++) {
      const more = await read(next);
      [rows, next] = [rows.concat(more[field]), more.next];
    }
    return { answer, rows, next };
  }

  async function go(wanted) {
    const mine = ++turn;
    const { cursor, before } = wanted.at(-1);
    try {
      const { answer, rows, next } = await fill(cursor);
      if (mine !== turn) return;
      trail = wanted;
      const isFirst = trail.length === 1;
      const isAll = isFirst && next === null;
      const nothing = h(
        "p.loading",
        next === null ? "There are no more." : "None so far. There is more to search.",
      );
      show(body, rows.length || isAll ? draw(rows, answer) : nothing);
      show(
        controls,
        !isAll && [
          h(
            "span.muted",
            rows.length > 0 && `${count(before + 1)} to ${count(before + rows.length)}`,
          ),
          step("Previous", !isFirst && trail.slice(0, -1)),
          step("Next", next !== null && [...trail, { cursor: next, before: before + rows.length }]),
        ],
      );
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (mine !== turn) return;
      show(body, failed(error) ?? problem(error));
      show(controls, wanted.length > 1 && step("First page", trail.slice(0, 1)));
    }
  }

  // A disabled button would drop the keyboard's focus at the last page.
  function step(label, to) {
    const onclick = () =>
      to && go(to).then(() => body.getBoundingClientRect().top < 0 && body.scrollIntoView());
    return h("button", { onclick, "aria-disabled": !to && "true" }, label);
  }

  go(trail);
  return { element, reload: () => go(trail), restart: () => go(trail.slice(0, 1)) };
}
