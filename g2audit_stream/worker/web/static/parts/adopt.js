// Accepting the present figures as the alert rules' reference.

import { h, show } from "../dom.js";
import { card } from "./blocks.js";
import { changes, input } from "./forms.js";

const WITH_REFERENCE = ["fall", "burst", "unjudged_shift"];

/** It is shown while there is an alert that it would resolve. */
export function adoptCard(page) {
  const [change, about] = [changes(), h("p.muted")];

  function onsubmit(event) {
    event.preventDefault();
    change.run(async () => {
      await page.send("POST", "alerts/adopt", { note: event.target.elements.why.value || null });
      event.target.reset();
      await page.feed.refresh();
    });
  }

  const form = h(
    "form.fields",
    { onsubmit },
    input("Why", "why", "", { maxlength: 500 }),
    h("button", "Adopt"),
  );
  const element = card("Adopt this level", h("div.stack.padded", about, form, change.element));
  page.watch(({ alerts }) => {
    const rules = alerts.filter(({ kind }) => WITH_REFERENCE.includes(kind)).map(({ rule }) => rule);
    element.hidden = rules.length === 0;
    show(
      about,
      "If the present figures are acceptable, later falls are measured from them. That resolves ",
      h("strong", new Intl.ListFormat("en").format(rules)),
      ".",
    );
  });
  return element;
}
