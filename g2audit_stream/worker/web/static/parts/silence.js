// Holding back an audit's notices.

import { h } from "../dom.js";
import { card } from "./blocks.js";
import { changes, input, select } from "./forms.js";

const DURATIONS = [
  ["30m", "30 minutes"],
  ["2h", "2 hours"],
  ["8h", "8 hours"],
  ["1d", "1 day"],
  ["7d", "7 days"],
];

export function silenceCard(page) {
  const change = changes();

  const save = async (method, body) => {
    await page.send(method, "alerts/silence", body);
    await page.feed.refresh();
  };
  const end = change.button("button", "End the silence", () => save("DELETE"));
  page.watch(({ silence }) => (end.hidden = !silence));

  function onsubmit(event) {
    event.preventDefault();
    const values = new FormData(event.target);
    const body = { for: values.get("for"), note: values.get("reason") || null };
    change.run(() => save("POST", body));
  }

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
      h("form.fields", { onsubmit }, fields, h("button", "Silence"), end),
      change.element,
    ),
  );
}
