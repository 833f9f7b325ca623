import { download } from "../api.js";
import { h, show } from "../dom.js";
import { capital, moment } from "../format.js";
import { column, empty, figure, heading, id, muted, table, tag } from "../parts/blocks.js";
import { changes } from "../parts/forms.js";
import { pager } from "../parts/pager.js";

const TONES = { accept: "good", confirm: "mixed", undo: "plain" };

export function reviews(page) {
  const change = changes();
  const said = h("p.muted", { role: "status", tabindex: -1 });

  function undoing(review, baseline) {
    if (review.undoes) return muted(`Undoes review ${review.undoes}`);
    if (review.undone_by) return muted(`Undone by review ${review.undone_by}`);
    if (review.action === "accept" && review.baseline !== baseline)
      return muted("Its baseline was replaced");
    return change.button(
      "button.small",
      ["Undo", h("span.unseen", ` review ${review.id}`)],
      async () => {
        await page.send("POST", `reviews/${review.id}/undo`, {});
        await log.reload();
        show(said, `Review ${review.id} was undone.`);
        said.focus({ preventScroll: true });
      },
    );
  }

  function draw(rows, { baseline }) {
    if (!rows.length) {
      return empty(
        "No review yet",
        h(
          "p",
          "Open one of the ",
          h("a", { href: page.link("findings") }, "findings"),
          ", and say which side is right.",
        ),
      );
    }
    const columns = [
      column("Review", (row) => [
        h("span.rank", row.id),
        tag(TONES[row.action], capital(row.action)),
      ]),
      column("Undo", (row) => h("span.unbroken", undoing(row, baseline))),
      column("Finding", (row) =>
        h("a", { href: page.link(`findings/${row.finding}`) }, id(row.finding)),
      ),
      column("Note", (row) => h("bdi.prose", row.note)),
      figure("Records moved", (row) => row.records),
      figure("Time", (row) => row.time, moment),
    ];
    return table(columns, rows, (row) => row.id);
  }

  const save = (side, label) =>
    change.button("button", label, async () => {
      show(said, "Downloading…");
      await download(
        `audits/${page.audit}/export?side=${side}`,
        `${page.audit}-${side}.csv`,
      ).finally(() => show(said));
    });
  const log = pager({ field: "reviews", read: (before) => page.get("reviews", { before }), draw });
  const about = "A new baseline must have the accepted corrections, so start it from this one.";
  page.root.append(
    heading(
      "Reviews",
      about,
      save("prior", "Download the corrected baseline"),
      save("newer", "Download the newer side"),
    ),
    change.element,
    said,
    h("div.card", log.element),
  );
}
