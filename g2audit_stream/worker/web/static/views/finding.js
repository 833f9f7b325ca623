import { h, show } from "../dom.js";
import { capital, count, counted, moment } from "../format.js";
import { card, empty, heading, id, notice, quote } from "../parts/blocks.js";
import { changes, input } from "../parts/forms.js";
import { grid } from "../parts/grid.js";
import { CATEGORIES, categoryTag } from "../parts/listings.js";
import { pager } from "../parts/pager.js";
import { headline } from "../parts/scores.js";

const RECORDS_PER_PAGE = 60;

export function finding(page) {
  const [title, present] = [h("div"), h("div.stack")];
  const outcome = h("div", { role: "status", tabindex: -1 });
  const note = input("Note", "note", "", { maxlength: 2000, placeholder: "Why, for the log" });
  const change = changes(explain);
  const toFindings = () => h("a", { href: page.link("findings") }, "Back to the findings");
  // The reviewer judges all the pages together, so only a reload takes a new fingerprint.
  let [fingerprint, isStale] = [null, false];

  const records = pager({
    field: "records",
    read: (cursor) => page.get(`findings/${page.id}`, { cursor, limit: RECORDS_PER_PAGE }),
    draw(rows, answer) {
      fingerprint ??= answer.fingerprint;
      isStale ||= answer.fingerprint !== fingerprint;
      const { confirmed } = answer.finding;
      show(title, summary(answer.finding));
      show(
        outcome,
        confirmed &&
          reviewed(
            confirmed.review,
            `Confirmed at ${moment(confirmed.time)}: the engine is wrong.`,
            confirmed.note,
          ),
        isStale && changed(h("strong", "This finding has changed"), " since its first page. "),
      );
      verdicts.hidden = page.swap;
      accept.hidden = isStale;
      confirm.hidden = Boolean(confirmed);
      return grid(page, rows);
    },
    failed(error) {
      verdicts.hidden = true;
      const why = h("p", "Its records have moved, or it was accepted. ", toFindings());
      return error.status === 404 ? empty("This is no longer a finding", why) : null;
    },
  });
  const sheet = h("div.card", records.element);

  async function reload() {
    [fingerprint, isStale] = [null, false];
    show(change.element);
    await records.restart();
    sheet.hidden = false;
    outcome.focus();
  }

  function explain(error) {
    if (error.status !== 409 && error.status !== 404) return null;
    return changed(h("strong", "Nothing was changed: "), `${error.message}. `);
  }

  function changed(...why) {
    return notice(
      "warning",
      why,
      "Reload it and look again before you decide. ",
      h("button", { onclick: reload }, "Reload the finding"),
    );
  }

  function reviewed(review, text, why) {
    const undo = change.button("button", "Undo", async () => {
      await page.send("POST", `reviews/${review}/undo`, {});
      await Promise.all([reload(), page.feed.refresh()]);
    });
    return notice(
      "good",
      `${text} `,
      why ? [quote(why), " "] : null,
      !page.swap && undo,
      " ",
      toFindings(),
    );
  }

  async function decide(action) {
    const field = note.querySelector("input");
    const review = await page.send("POST", `findings/${page.id}/${action}`, {
      fingerprint,
      note: field.value,
    });
    field.value = "";
    if (action === "confirm") return reload();
    sheet.hidden = verdicts.hidden = true;
    show(
      outcome,
      reviewed(
        review.id,
        `Accepted: ${counted(review.records, "record")} moved in the baseline.`,
        review.note,
      ),
    );
    outcome.focus();
    await page.feed.refresh();
  }

  const verdict = (action, meaning) =>
    change.button("button", [h("strong", `${capital(action)}:`), ` the engine is ${meaning}`], () =>
      decide(action),
    );
  const [accept, confirm] = [verdict("accept", "right"), verdict("confirm", "wrong")];
  const verdicts = card(
    "Which side is right?",
    h(
      "div.stack.padded",
      h(
        "p.muted",
        "Accepting corrects the baseline, and the scores follow. Confirming only marks the finding. Both are logged and can be undone.",
      ),
      h("div.fields", note, accept, confirm),
    ),
  );
  verdicts.hidden = true;
  page.root.append(
    title,
    outcome,
    sheet,
    verdicts,
    change.element,
    h("h2", "The audit now"),
    present,
  );
  page.watch(({ snapshot }) => show(present, headline(page, snapshot)));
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
