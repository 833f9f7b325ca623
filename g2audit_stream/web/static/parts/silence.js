// Holding back an audit's notices.

import { h, show } from "../dom.js";
import { moment } from "../format.js";
import { every } from "../poll.js";
import { card, notice, quote } from "./blocks.js";
import { changes, input, select } from "./forms.js";

const DURATIONS = [
  ["30m", "30 minutes"],
  ["2h", "2 hours"],
  ["8h", "8 hours"],
  ["1d", "1 day"],
  ["7d", "7 days"],
];
const REREAD_SECONDS = 15;

export function silenceCard(page) {
  const state = h("div", { role: "status" });
  const change = changes();

  function draw(silence) {
    const end = change.button("button", "End the silence", async () =>
      draw(await page.send("DELETE", "alerts/silence")),
    );
    show(
      state,
      silence &&
        notice(
          "info",
          `Silenced until ${moment(silence.until)}. `,
          silence.note && [quote(silence.note), " "],
          end,
        ),
    );
  }

  function onsubmit(event) {
    event.preventDefault();
    const values = new FormData(event.target);
    const body = { for: values.get("for"), note: values.get("reason") || null };
    change.run(async () => draw(await page.send("POST", "alerts/silence", body)));
  }

  every(REREAD_SECONDS, page.signal, async () => draw(await page.get("alerts/silence")));
  const fields = [
    select("For", "for", DURATIONS, "2h"),
    input("Reason", "reason", "", { maxlength: 500 }),
  ];
  return card(
    "Silence",
    h(
      "div.stack.padded",
      h(
        "p.muted",
        "Holds back the notices of all this audit's alerts. What is still open afterwards is sent.",
      ),
      state,
      h("form.fields", { onsubmit }, fields, h("button", "Silence")),
      change.element,
    ),
  );
}
