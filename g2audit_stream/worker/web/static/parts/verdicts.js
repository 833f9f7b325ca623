// The bar of verdicts, with the note and the reviewer's name that go to the log with each.

import { h } from "../dom.js";
import { input } from "./forms.js";
import { keyed } from "./keys.js";

const NAME = "g2audit-reviewer";

export const reviewer = () => localStorage.getItem(NAME) ?? "";

/**
 * `logged()` gives what goes with a verdict. `change` is from `changes`. `typed` is called when a
 * field gives up the focus.
 */
export function verdictBar(change, buttons, typed = () => {}) {
  const note = input("Note", "note", "", {
    maxlength: 2000,
    placeholder: "Why (press n)",
    "aria-keyshortcuts": "n",
  });
  const name = input("Your name", "reviewer", reviewer(), {
    maxlength: 100,
    placeholder: "For the log",
  });
  name.addEventListener("input", ({ target }) => localStorage.setItem(NAME, target.value));
  const fields = h("div.fields", note, name);
  // The keys work again as soon as the typing is done.
  fields.addEventListener("keydown", (event) => {
    if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    event.target.blur();
    typed();
  });
  return {
    element: h("section.verdicts", { "aria-label": "Verdict" }, change.element, buttons, fields),
    logged: () => ({ note: note.querySelector("input").value, reviewer: reviewer() }),
  };
}

/** Its `small` element is for what the verdict means here. */
export const verdictButton = (change, key, words, work) =>
  keyed(key, change.button("button.verdict", [h("strong", words), h("small")], work));
