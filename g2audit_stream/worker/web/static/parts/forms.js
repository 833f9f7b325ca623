// Fields, forms that navigate, and buttons that change something.

import { Refusal } from "../api.js";
import { h, show } from "../dom.js";
import { askForToken } from "../token.js";
import { notice, problem } from "./blocks.js";

export const input = (label, name, value, more = {}) =>
  h(
    "label",
    label,
    h("input", {
      id: `field-${name}`,
      name,
      value,
      autocomplete: "off",
      spellcheck: "false",
      ...more,
    }),
  );

export function select(label, name, options, chosen) {
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  return h("label", label, h("select", { id: `field-${name}`, name }, options.map(option)));
}

/** Goes to `hrefOf(values)`, where a field left empty is null. */
export function searchForm(hrefOf, action, ...fields) {
  function onsubmit(event) {
    event.preventDefault();
    const values = [...new FormData(event.target)].map(([name, value]) => [name, value || null]);
    const before = location.hash;
    location.hash = hrefOf(Object.fromEntries(values));
    if (location.hash === before) dispatchEvent(new HashChangeEvent("hashchange"));
  }
  return h(
    "form.fields",
    { onsubmit },
    fields,
    h("button", { id: action.replaceAll(" ", "-") }, action),
  );
}

/** Its fields offer the audit's data sources and match keys, which are read when it is approached. */
export function suggesting(page, form) {
  const lists = { data_source: h("datalist"), match_key: h("datalist") };
  for (const [name, list] of Object.entries(lists)) {
    list.id = `known-${name}`;
    form.elements[name]?.setAttribute("list", list.id);
    form.append(list);
  }
  let asked = null;
  async function fill() {
    const known = await page.get("filter-values");
    const options = (values) => values.map((value) => h("option", { value }));
    show(lists.data_source, options(known.data_sources));
    show(lists.match_key, options(known.match_keys));
  }
  for (const type of ["pointerenter", "focusin"])
    form.addEventListener(type, () => (asked ??= fill()));
  return form;
}

/**
 * Runs one change at a time, and says in its `element` why one was refused.
 * `explain` may put a refusal in the view's own words.
 */
export function changes(explain = () => null) {
  const element = h("div", { role: "alert" });
  let busy = false;

  /** The `control` that asked for it shows that it is working. A form's is its button. */
  async function run(work, control = document.activeElement.form?.querySelector("button")) {
    if (busy) return;
    busy = true;
    control?.setAttribute("aria-busy", "true");
    show(element);
    try {
      await work();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      show(element, explain(error) ?? refusal(error));
      element.scrollIntoView({ block: "nearest" });
    } finally {
      busy = false;
      control?.removeAttribute("aria-busy");
    }
  }

  function refusal(error) {
    if (error.status === 403 && error.message.includes("read-only")) {
      const onclick = () => askForToken({ refused: false }).then(() => show(element));
      return notice(
        "warning",
        "Your token is read-only, so nothing was changed. ",
        h("button", { onclick }, "Use another token"),
      );
    }
    if (!error.status)
      return notice(
        "critical",
        "The server did not answer. Check whether this took effect before you try again.",
      );
    return problem(error);
  }

  // A change redraws the page, so the second click of a double click may land on another button.
  function button(selector, label, work, control) {
    const onclick = (event) => event.detail > 1 || run(work, control ?? event.currentTarget);
    return h(selector, { type: "button", onclick }, label);
  }
  return { element, run, button };
}

/** A form that posts a note to `path`, below the words `about` it. */
export function noteForm(page, path, about, label, action) {
  const change = changes();

  function onsubmit(event) {
    event.preventDefault();
    change.run(async () => {
      await page.send("POST", path, { note: event.target.elements[0].value || null });
      event.target.reset();
      await page.feed.refresh();
    });
  }

  const field = input(label, label.toLowerCase(), "", { maxlength: 500 });
  const form = h("form.fields", { onsubmit }, field, h("button", action));
  return h("div.stack.padded", about, form, change.element);
}
