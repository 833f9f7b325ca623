// Paging by cursor, one page on show at a time.

import { Refusal } from "../api.js";
import { h, show } from "../dom.js";
import { count } from "../format.js";
import { currentRoute, keepInAddress } from "../routes.js";
import { loading, problem } from "./blocks.js";

// The API bounds the work of a request, so a filtered page may be short or empty before the end.
const ENOUGH_ROWS = 25;
const REDRAW_MS = 400;
const START = { cursor: null, before: 0 };

/**
 * `read(cursor)` gives an answer with `next` and a list under `field`. `draw(rows, answer, more)`
 * gives what to show, and `failed(refusal)` may explain a refusal. `more` has all the page's
 * `answers`, and its `address`. Given the `page`, the place is kept in that address, under
 * a `name` if the address has other places too.
 * `reload` reads this page again, `restart` the first, and `redraw` only draws it.
 */
export function pager({ page, name, field, read, draw, failed = () => null }) {
  const body = h("div", loading());
  const controls = h("div.pager");
  const element = h("div", body, controls);
  let [trail, turn, redraw] = [page ? trailInAddress(name) : [START], 0, () => {}];

  async function go(wanted) {
    const mine = ++turn;
    const { cursor, before } = wanted.at(-1);
    const answers = [];
    let [rows, next, drawnAt] = [[], cursor, Date.now()];
    const drawn = () => draw(rows, answers[0], { answers, address: addressOf(wanted.at(-1)) });
    try {
      // It searches until it has a page, and shows what it has found meanwhile.
      do {
        const answer = await read(next);
        if (mine !== turn) return;
        answers.push(answer);
        rows = rows.concat(answer[field]);
        next = answer.next;
        if (next !== null && Date.now() - drawnAt > REDRAW_MS) {
          show(body, rows.length ? drawn() : loading("Searching…"));
          show(controls, h("span.muted.working", `Searching: ${count(rows.length)} so far`));
          drawnAt = Date.now();
        }
      } while (next !== null && rows.length < ENOUGH_ROWS);
      trail = wanted;
      if (page) keepTrail(name, trail);
      const isFirst = cursor === null;
      const isAll = isFirst && next === null;
      redraw = () => show(body, rows.length || isAll ? drawn() : loading("There are no more."));
      redraw();
      // An address that was shared has no way back but to the start.
      const skips = trail.length === 2 && trail[1].isFromAddress;
      show(
        controls,
        !isAll && [
          h(
            "span.muted",
            rows.length > 0 && `${count(before + 1)} to ${count(before + rows.length)}`,
          ),
          step(skips ? "First page" : "Previous", !isFirst && trail.slice(0, -1)),
          step("Next", next !== null && [...trail, { cursor: next, before: before + rows.length }]),
        ],
      );
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (mine !== turn) return;
      show(body, failed(error) ?? problem(error));
      show(controls, wanted.length > 1 && step("First page", [START]));
    }
  }

  // A disabled button would drop the keyboard's focus at the last page.
  function step(label, to) {
    async function onclick({ currentTarget }) {
      if (!to) return;
      currentTarget.ariaBusy = "true";
      await go(to);
      if (body.getBoundingClientRect().top < 0) body.scrollIntoView();
    }
    return h("button", { onclick, "aria-disabled": !to && "true" }, label);
  }

  go(trail);
  return { element, reload: () => go(trail), restart: () => go([START]), redraw: () => redraw() };
}

const addressOf = ({ cursor, before }) => ({ cursor, before: before || null });

const keyOf = (name, key) => (name ? `${name}_${key}` : key);

/** Where the address has the place of the pager with this name. */
export const placeKeys = (name) => ["cursor", "before"].map((key) => keyOf(name, key));

function trailInAddress(name) {
  const [cursor, before] = placeKeys(name).map((key) => currentRoute().query[key]);
  if (!cursor) return [START];
  const kept = history.state?.[keyOf(name, "trail")];
  if (String(kept?.at(-1).cursor) === cursor) return kept;
  return [START, { cursor, before: Number(before) || 0, isFromAddress: true }];
}

function keepTrail(name, trail) {
  const place = Object.entries(addressOf(trail.at(-1)));
  const named = place.map(([key, value]) => [keyOf(name, key), value]);
  keepInAddress(Object.fromEntries(named), { [keyOf(name, "trail")]: trail });
}
