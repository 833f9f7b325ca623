import { Refusal } from "../api.js";
import { h, show } from "../dom.js";
import { capital, count, counted, moment } from "../format.js";
import { card, empty, heading, id, notice, quote } from "../parts/blocks.js";
import { findingTable, nameOf, numbering, partsList } from "../parts/finding-table.js";
import { changes } from "../parts/forms.js";
import { grid } from "../parts/grid.js";
import { keyed } from "../parts/keys.js";
import { CATEGORIES, categoryTag, ERRORS } from "../parts/listings.js";
import { pager } from "../parts/pager.js";
import { overruledWords, previewTable, previewWords, reviewsIn } from "../parts/preview.js";
import { queue, RECHECK_SECONDS, WITHIN } from "../parts/queue.js";
import { hasAttributes } from "../parts/records.js";
import { regrouping } from "../parts/regroup.js";
import { headline } from "../parts/scores.js";
import { reviewer, verdictBar, verdictButton } from "../parts/verdicts.js";
import { pause } from "../poll.js";

const RECORDS_PER_PAGE = 400;
// What the baseline's being right says of the records.
const CLAIMS = { joins: "Keep them apart", splits: "One entity" };

export async function finding(page) {
  const path = `findings/${page.id}`;
  const [title, parts, effect, present] = [h("div"), h("div"), h("div"), h("div.stack")];
  const standing = h("div.stack", { role: "status", tabindex: -1 });
  const line = queue(page);
  const change = changes(explain);
  const numbers = { prior: numbering("prior"), newer: numbering("newer") };
  const groups = regrouping(numbers.prior, previewMoves);
  // The reviewer judges all the pages together, so only a reload takes a new fingerprint.
  let fingerprint = null;
  let [shown, isStale, isGone, isRegrouping] = [null, false, false, false];
  let isUnfolded = false;
  // Each is a preview, a Refusal, or null while there is none.
  let [accepting, regrouped] = [null, null];
  let [edits, previewed] = [0, Promise.resolve()];

  const records = pager({
    page,
    name: WITHIN,
    field: "records",
    read: (cursor) => page.get(path, { cursor, limit: RECORDS_PER_PAGE }),
    draw(rows, { finding }, { answers, address }) {
      if (fingerprint === null && !page.swap) previewAccept();
      fingerprint ??= answers[0].fingerprint;
      isStale ||= answers.some((answer) => answer.fingerprint !== fingerprint);
      shown = finding;
      const isLong = finding.size > RECORDS_PER_PAGE;
      show(title, summary(finding));
      if (isLong && address.cursor === null) showParts(answers);
      else if (isLong && !parts.hasChildNodes()) readParts();
      update();
      const all = [...answers.flatMap(({ context }) => context), ...rows];
      const distinct = [...new Map(all.map((record) => [nameOf(record), record])).values()];
      if (!isRegrouping && !hasAttributes(rows)) return grid(page, distinct, isLong);
      const groupField = isRegrouping && groups.field;
      return findingTable(page, distinct, {
        finding,
        isPaged: isLong,
        numbers,
        groupField,
        isUnfolded,
        toggleFold,
      });
    },
    failed(error) {
      [shown, isGone] = [null, error.status === 404];
      for (const part of [title, parts]) show(part);
      update();
      if (isGone && !page.swap) showCorrection();
      const log = h("a", { href: page.link("reviews", { swap: null }) }, "a review");
      const why = h("p", "Its records have moved, or ", log, " corrected it.");
      return isGone ? empty("This is no longer a finding", why) : null;
    },
  });
  groups.attach(records.element);

  const showParts = (answers) =>
    show(parts, card("Its parts", partsList(page, answers[0].finding, partsIn(answers))));

  /** Only the first page has the largest parts, and the address may begin at a later one. */
  async function readParts() {
    const first = await page.get(path, { limit: 1 }).catch(orRefusal);
    if (first.parts) showParts([first]);
  }

  /** Only the latest reviews are searched. For an older one, the page links to the log. */
  async function showCorrection() {
    const { reviews, baseline } = await page.get("reviews");
    const stands = (each) => !each.undoes && !each.undone_by && each.baseline === baseline;
    const review = reviews.find((each) => stands(each) && settles(each, page.id));
    if (review) line.offerUndo(review, reload);
  }

  function toggleFold({ target }) {
    const block = target.closest("tbody");
    isUnfolded = !isUnfolded;
    records.redraw();
    groups.focus(block);
  }

  async function decide(action, more) {
    const body = { fingerprint, ...bar.logged(), ...more };
    const review = await page.send("POST", `${path}/${action}`, body);
    await line.reviewed(review);
  }

  /**
   * Asks once more before it overrules a review that is not among those `agreed`. It previews
   * afresh, since a colleague may just have given one.
   */
  async function correct(moves, agreed = []) {
    const { overrules, fingerprint: now } = await previewOf(moves);
    const reviews = overrules.map(({ review }) => review);
    // The server refuses a finding that has changed, and says why.
    if (now !== fingerprint || reviews.every((review) => agreed.includes(review)))
      return decide(moves ? "regroup" : "accept", { moves });
    const [label, again] = [`Overrule ${reviewsIn(overrules)}`, () => correct(moves, reviews)];
    const overrule = change.button("button", label, again, moves ? save : accept);
    const keep = change.button("button", "Change nothing", groups.focus);
    const words = overruledWords(page, overrules);
    const answers = [keyed("y", overrule), " ", keyed("Escape", keep)];
    show(change.element, notice("warning", words, answers));
    change.element.scrollIntoView({ block: "nearest" });
  }

  const previewOf = (moves) =>
    moves ? page.send("POST", `${path}/preview`, { moves }) : page.get(`${path}/preview`);

  const confirm = verdictButton(change, "b", "The baseline is right", () => decide("confirm"));
  const accept = verdictButton(change, "e", "The engine is right", async () => {
    // Nothing is corrected before its effect is on the page.
    if (isPreview(accepting)) await correct();
  });
  const regroup = verdictButton(change, "r", "Each is partly right", () => setRegrouping(true));
  const unsure = verdictButton(change, "u", "Unsure", () => decide("unsure"));
  const save = verdictButton(change, "Enter", "Save the groups", async () => {
    await previewed;
    if (isPreview(regrouped)) await correct(groups.moves());
  });
  const cancel = verdictButton(change, "Escape", "Cancel", () => setRegrouping(false));
  // Enter saves, unless the focus is on something with its own use for it.
  save.removeAttribute("aria-keyshortcuts");
  function saveOnEnter({ key, target, repeat }) {
    const isTaken = target.matches("a, button, select, input:not(.group)");
    if (key === "Enter" && !repeat && !isTaken && !save.hidden) save.click();
  }
  addEventListener("keydown", saveOnEnter, { signal: page.signal });
  const buttons = h("div.buttons", confirm, accept, regroup, unsure, save, cancel);
  const bar = verdictBar(change, buttons, groups.focus);

  function update() {
    const judging = !isRegrouping && !isStale;
    const say = (button, isShown, words) => {
      button.hidden = !isShown;
      show(button.querySelector("small"), words);
    };
    const open = !isRegrouping && !shown?.confirmed;
    say(confirm, open, `${CLAIMS[shown?.error]}: changes nothing`);
    say(
      accept,
      judging,
      isPreview(accepting)
        ? previewWords(accepting, shown)
        : accepting
          ? "Too large to accept whole"
          : "…",
    );
    say(regroup, judging, "Regroup single records");
    say(unsure, open, "Set it aside");
    say(
      save,
      isRegrouping && !isStale,
      isPreview(regrouped)
        ? previewWords(regrouped, shown)
        : "Type a group's number, or a new one, beside what should move. ↑ ↓ go by record, ← → by block.",
    );
    say(cancel, isRegrouping, "Leave the baseline as it is");
    accept.ariaDisabled = isPreview(accepting) ? null : "true";
    bar.element.hidden = page.swap || !shown;

    const preview = isRegrouping ? regrouped : accepting;
    const when = isRegrouping ? "With these groups" : "If the engine is right";
    show(
      effect,
      shown &&
        preview &&
        !isStale &&
        card(
          `${when}, the baseline changes like this`,
          isPreview(preview)
            ? previewTable(page, preview)
            : h("p.marks", `${capital(preview.message)}.`),
        ),
    );
    show(
      standing,
      shown?.confirmed && marked("good", "Confirmed", "the baseline is right", shown.confirmed),
      shown?.unsure && marked("info", "Set aside", "unsure", shown.unsure),
      shown && isStale && changed(h("strong", "This finding has changed"), " since it was shown. "),
    );
  }

  const orRefusal = (error) => (error instanceof Refusal ? error : Promise.reject(error));

  async function previewAccept() {
    accepting = await previewOf().catch(orRefusal);
    isStale ||=
      accepting.status === 404 || (isPreview(accepting) && accepting.fingerprint !== fingerprint);
    update();
  }

  function previewMoves() {
    const mine = ++edits;
    show(change.element); // a question there is about the groups as they were
    previewed = (async () => {
      const moves = groups.moves();
      const found = moves.length ? await previewOf(moves).catch(orRefusal) : null;
      if (mine !== edits) return;
      regrouped = found;
      update();
    })();
  }

  function setRegrouping(wanted) {
    [isRegrouping, regrouped] = [wanted, null];
    edits++;
    groups.reset();
    records.redraw();
    (records.element.querySelector("input.group") ?? standing).focus({ preventScroll: !wanted });
  }

  async function reload() {
    [fingerprint, accepting, regrouped] = [null, null, null];
    [isStale, isGone, isRegrouping] = [false, false, false];
    groups.reset();
    for (const part of [change.element, parts]) show(part);
    await records.restart();
    standing.focus({ preventScroll: true });
  }

  function explain(error) {
    if (error.status !== 409 && error.status !== 404) return null;
    return changed(h("strong", "Nothing was changed: "), `${error.message}. `);
  }

  function changed(...why) {
    const again = h("button", { onclick: reload }, "Reload the finding");
    return notice(
      "warning",
      why,
      "Reload it and look again before you decide. ",
      keyed("l", again),
    );
  }

  function marked(tone, state, meaning, { review, time, note, reviewer: who }) {
    const undo = change.button("button", "Undo", async () => {
      await page.send("POST", `reviews/${review}/undo`, { reviewer: reviewer() });
      await Promise.all([reload(), page.feed.refresh()]);
    });
    return notice(
      tone,
      h("a", { href: page.link("reviews", { review }) }, `${state} at ${moment(time)}`),
      who ? [" by ", h("bdi", who)] : null,
      `: ${meaning}. `,
      note ? [quote(note), " "] : null,
      line.hasUndo() ? undo : keyed("z", undo),
    );
  }

  bar.element.hidden = true;
  page.root.append(line.element, title, standing, parts, h("div.card", records.element), effect);
  page.root.append(bar.element, h("h2", "The audit now"), present);
  page.watch(({ snapshot }) => show(present, headline(page, snapshot)));

  // What the page says of the finding stays true while it is open.
  for (;;) {
    await pause(RECHECK_SECONDS, page.signal);
    const before = fingerprint;
    const now = await page.get(path, { limit: 1 }).catch(orRefusal);
    if (isGone && now.fingerprint) await reload();
    else if (shown && before === fingerprint) {
      isStale = now.fingerprint !== fingerprint;
      const { confirmed = null, unsure = null } = now.finding ?? {};
      shown = { ...shown, confirmed, unsure };
      update();
    }
  }
}

const isPreview = (found) => Boolean(found?.entities);

/** A correction also settles the findings of the other entities that it judged. */
function settles(review, finding) {
  const category = finding.split(/[-~]/)[0];
  const side = ERRORS.joins.categories.includes(category) ? "newer" : "prior";
  const isIn = (record) => record.group !== null && finding === `${category}-${record[side]}`;
  return review.records > 0 && (review.finding === finding || review.seen?.records.some(isIn));
}

/** Lone records have no name to list, so they are counted with the rest. */
function partsIn(answers) {
  const named = answers.flatMap(({ parts }) => parts).filter(({ entity_id }) => entity_id !== null);
  return [...new Map(named.map((part) => [part.entity_id, part])).values()];
}

function summary({ category, side, entity_id, size, shared, parts, strangers, damage }) {
  const other = side === "prior" ? "newer" : "prior";
  const figures = [
    size === shared
      ? counted(size, "record")
      : `${counted(size, "record")}, ${count(shared)} of them shared`,
    counted(parts, `${other} entity`, `${other} entities`),
    strangers > 0 && counted(strangers, "stranger"),
    `damage of ${counted(damage, "pair")}`,
  ];
  const name =
    entity_id === null
      ? "A lone record"
      : [side === "prior" ? "Prior entity " : "Newer entity ", id(entity_id)];
  return heading(
    [name, " ", categoryTag(category)],
    [CATEGORIES[category].meaning, h("br"), figures.filter(Boolean).join(" · ")],
  );
}
