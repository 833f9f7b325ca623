import { h, show } from "../dom.js";
import { adoptCard } from "../parts/adopt.js";
import { card, empty, heading, loading } from "../parts/blocks.js";
import { followIncidents, incidentList } from "../parts/incidents.js";
import { silenceCard } from "../parts/silence.js";

export function alerts(page) {
  const lists = h("div.stack", loading());
  page.root.append(heading("Alerts"), lists, adoptCard(page), silenceCard(page));
  followIncidents(page, (incidents) => {
    const { open, resolved } = Object.groupBy(incidents, ({ state }) => state);
    const quiet = page.feed.unchecked
      ? empty("Not known", h("p", "No alert is open, but the rules are not being checked."))
      : empty("No open alert", h("p", "The rules are being checked."));
    show(
      lists,
      card("Open", open ? incidentList(page, open) : quiet),
      resolved && card("Resolved", incidentList(page, resolved)),
    );
  });
}
