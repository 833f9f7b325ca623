import { h, show } from "../dom.js";
import { empty, heading, id, notice } from "../parts/blocks.js";
import { changes } from "../parts/forms.js";
import { labelled, labelTags } from "../parts/labels.js";
import { recordsTable } from "../parts/listings.js";
import { queue } from "../parts/queue.js";
import { headline } from "../parts/scores.js";
import { verdictBar, verdictButton } from "../parts/verdicts.js";

const LABELS = {
  section: "labels",
  async list(page, query) {
    const found = await page.get("labels", query);
    return { ...found, findings: found.labels };
  },
  count: async (page, filters, draw) =>
    draw((await page.get("labels", { ...filters, limit: 1 })).total, true),
};

const claim = (isSame) => (isSame ? "One entity" : "Keep them apart");

export async function label(page) {
  const [line, body, present] = [queue(page, LABELS), h("div.stack"), h("div.stack")];
  const change = changes((error) => {
    if (error.status !== 409 && error.status !== 404) return null;
    const again = h("button", { onclick: read }, "Look again");
    return notice("warning", h("strong", "Nothing was changed: "), `${error.message}. `, again);
  });
  const buttons = h("div.buttons");
  const bar = verdictBar(change, buttons);

  async function read() {
    show(change.element);
    const pair = await page
      .get(`labels/${page.id}`)
      .catch((error) => (error.status === 404 ? null : Promise.reject(error)));
    bar.element.hidden = !pair;
    if (!pair) return show(body, empty("Nothing contradicts this label now"));
    const mark = pair.confirmed ?? pair.unsure;
    if (mark) line.offerUndo(await page.get(`reviews/${mark.review}`), read);

    function button(key, action, words, meaning) {
      const made = verdictButton(change, key, words, async () => {
        const verdict = { fingerprint: pair.fingerprint, ...bar.logged() };
        await line.reviewed(await page.send("POST", `findings/${page.id}/${action}`, verdict));
      });
      show(made.querySelector("small"), meaning);
      return made;
    }
    const isTogether = pair.newer === "together";
    const engine = claim(isTogether);
    const said = claim(pair.label === "both" ? !isTogether : pair.label === "same");
    const isRight = pair.label === "both" ? "The engine is wrong" : "The label is right";
    buttons.replaceChildren(
      ...[
        !pair.confirmed && button("b", "confirm", isRight, said),
        pair.newer && button("e", "accept", "The engine is right", `${engine}: the label follows`),
        !pair.confirmed && button("u", "unsure", "Unsure", "Set it aside"),
      ].filter(Boolean),
    );
    const key = pair.match_key && ["Put down to match key ", id(pair.match_key), "."];
    const sides = pair.records.some(({ prior }) => prior) ? ["prior", "newer"] : ["newer"];
    return show(
      body,
      heading([labelled(pair), " ", labelTags(pair)], key),
      h("div.card", recordsTable(page, pair.records, sides)),
    );
  }

  bar.element.hidden = true;
  page.root.append(line.element, body, bar.element, h("h2", "The audit now"), present);
  page.watch(({ snapshot }) => show(present, headline(page, snapshot)));
  await read();
}
