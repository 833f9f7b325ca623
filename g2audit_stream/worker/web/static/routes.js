// Addresses: #/audits/{audit}/{section}/{id}?query. Users' ids go in the query.

export function currentRoute() {
  const [path, ...search] = location.hash.slice(1).split("?");
  const [root, audit, section = "", id] = path.split("/").filter(Boolean);
  const query = Object.fromEntries(new URLSearchParams(search.join("?")));
  // The names go into API paths, where dots alone would climb out of the audit.
  const valid = [audit, id].every((name) => name === undefined || /^(?!\.+$)[\w.~=-]+$/.test(name));
  return { path, root, audit, section, id, query, swap: query.swap === "true", valid };
}

/** Values that are null or undefined are left out. An empty one means something to the API. */
export function queryText(query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** A link within an audit, which keeps the point of view unless `query` says otherwise. */
export function link({ audit, swap }, path = "", query = {}) {
  return `#/audits/${audit}${path && `/${path}`}${queryText({ swap: swap || null, ...query })}`;
}

/** Changes these values in the address, and this `state` of its entry, without leaving the view. */
export function keepInAddress(values, state = {}) {
  const { path, query } = currentRoute();
  const address = `#${path}${queryText({ ...query, ...values })}`;
  history.replaceState({ ...history.state, ...state }, "", address);
}
