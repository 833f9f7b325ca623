// Regrouping: each record has the number of its entity in the baseline, to be typed over. A block
// of records has one more field, which moves them all.

import { h } from "../dom.js";
import { counted } from "../format.js";
import { nameOf } from "./finding-table.js";

const STEPS = { ArrowDown: 1, ArrowUp: -1, ArrowRight: 1, ArrowLeft: -1 };

/** `numberOf(record)` is where the baseline has it. `changed` is called after each edit. */
export function regrouping(numberOf, changed) {
  const met = new Map(); // the records of all pages so far
  const typed = new Map();
  const fields = new Map(); // the records that each stands for
  let [table, lastField] = [null, null];
  const first = (record) => (record.prior ? String(numberOf(record)) : "");
  const present = (record) => typed.get(nameOf(record)) || first(record);
  const isMoved = (record) => present(record) !== first(record);
  const common = (records) => (new Set(records.map(present)).size > 1 ? "" : present(records[0]));

  function field(some) {
    const records = some.filter(({ prior, stranger }) => prior || stranger);
    if (!records.length) return null;
    for (const record of records) met.set(nameOf(record), record);
    const key = records.length + nameOf(records[0]);
    fields.set(key, records);
    const whose = some.length > 1 ? `all ${counted(records.length, "record")}` : some[0].record_id;
    return h("input.group", {
      value: common(records),
      inputmode: "numeric",
      autocomplete: "off",
      "data-field": key,
      "aria-label": `Group of ${whose}`,
      "data-moved": records.some(isMoved),
    });
  }

  /** Those who go to a group follow one who stays in it. Where nobody does, it is a new entity. */
  function moves() {
    const bare = ({ data_source, record_id }) => ({ data_source, record_id });
    return [...Map.groupBy(met.values(), present).values()].flatMap((records) => {
      const leader = records.find((each) => !isMoved(each)) ?? records.find(({ prior }) => prior);
      return records.filter(isMoved).map((record) => ({
        record: bare(record),
        to: leader && leader !== record ? bare(leader) : null,
      }));
    });
  }

  /** Gives the focus back to the latest field `within` that part of the table, or to its first. */
  function focus(within) {
    const inputs = [...(within ?? table).querySelectorAll("input.group")];
    (inputs.find((input) => input === lastField) ?? inputs[0])?.focus();
  }

  /** Listens to the fields in `root`. */
  function attach(root) {
    table = root;
    const all = () => [...root.querySelectorAll("input.group")];
    const recordsOf = (input) => fields.get(input.dataset.field);
    const on = (type, handle) =>
      root.addEventListener(type, (event) => event.target.matches("input.group") && handle(event));

    /** The arrows go round, since strays are often in the last blocks. */
    function step(from, by, byBlock, goesRound) {
      const leads = (input) => input === input.closest("tbody").querySelector("input.group");
      const stops = all().filter((input) => !byBlock || input === from || leads(input));
      const to = stops.indexOf(from) + by;
      (stops[goesRound ? (to + stops.length) % stops.length : to] ?? from).focus();
      document.activeElement.select();
    }

    on("focusin", ({ target }) => (lastField = target).select());
    on("focusout", ({ target }) => (target.value = common(recordsOf(target))));
    on("keydown", (event) => {
      if (!(event.key in STEPS)) return;
      event.preventDefault();
      step(event.target, STEPS[event.key], ["ArrowRight", "ArrowLeft"].includes(event.key), true);
    });
    on("input", ({ target }) => {
      target.value = target.value.replace(/\D/g, "").replace(/^0+/, "");
      for (const record of recordsOf(target)) typed.set(nameOf(record), target.value);
      for (const input of all()) {
        if (input !== target) input.value = common(recordsOf(input));
        input.toggleAttribute("data-moved", recordsOf(input).some(isMoved));
      }
      changed();
      // While a digit is enough for one more group, it is a whole answer.
      const most = Math.max(...[...met.values()].flatMap((each) => [first(each), present(each)]));
      if (target.value && most < 9) step(target, 1, recordsOf(target).length > 1);
    });
  }

  const reset = () => [met, typed].forEach((each) => each.clear());
  return { field, moves, attach, focus, reset };
}
