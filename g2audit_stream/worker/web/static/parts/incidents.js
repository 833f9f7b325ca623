// Incidents in lists.

import { h } from "../dom.js";
import { capital, count, duration, moment } from "../format.js";
import { link } from "../routes.js";
import { muted, tag } from "./blocks.js";

const REREAD_SECONDS = 60;

const hrefOf = ({ audit }, incident) => link({ audit }, `alerts/${incident.id}`);

export const incidentLink = (page, incident) =>
  h("a", { href: hrefOf(page, incident) }, incident.rule);

export const stateTag = ({ resolved, severity }) =>
  resolved ? tag("good", "Resolved") : tag(severity, capital(severity));

/** A zero would vouch for an audit that nobody checks. */
export const openCount = (open, unchecked) => [
  (open.length > 0 || !unchecked) && count(open.length),
  unchecked && [" ", tag("warning", "Not checked")],
];

/** One audit's alert status, for a list of audits. */
export function alertSummary(status) {
  if (!status) return null;
  const { open, reason, silence } = status;
  const named = (incident) =>
    h("a", { href: hrefOf(status, incident) }, tag(incident.severity, incident.rule));
  return h(
    "span.ids",
    open.map(named),
    reason ? tag("warning", "Not checked") : open.length === 0 && muted("None"),
    silence && muted("Silenced"),
  );
}

export const lasted = ({ began, resolved }, now) =>
  duration((Date.parse(resolved ?? now) - Date.parse(began)) / 1000);

export function incidentList(page, incidents) {
  const row = (incident) =>
    h(
      "li",
      { "data-key": incident.id },
      stateTag(incident),
      h("div", h("strong", incidentLink(page, incident)), " ", h("bdi", incident.summary)),
      muted(
        incident.acknowledged && !incident.resolved && "Acknowledged · ",
        `${moment(incident.began)}, for ${lasted(incident, page.feed.snapshot.time)}`,
      ),
    );
  return h("ul.incidents", incidents.map(row));
}

/** Gives `draw` every incident at each poll. The resolved ones are read seldom, or when the open ones change. */
export function followIncidents(page, draw) {
  let [openIds, all, readAt] = [null, null, 0];
  page.watch(async ({ alerts }) => {
    const ids = alerts.map(({ id }) => id).join();
    if (ids !== openIds || Date.now() - readAt > REREAD_SECONDS * 1000) {
      [openIds, readAt] = [ids, Date.now()];
      all = page.get("alerts");
    }
    const known = await all;
    const open = page.feed.alerts;
    if (page.signal.aborted) return;
    draw([...open, ...known.filter(({ id }) => !open.some((incident) => incident.id === id))]);
  });
}
