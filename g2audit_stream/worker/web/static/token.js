// The bearer token: asked for when the API wants one, and kept for this tab alone.

import { byId } from "./dom.js";

// Servers behind one proxy share an origin, and must not be sent each other's tokens.
const KEY = `g2audit-token ${location.pathname}`;
const dialog = byId("token-dialog");
const forget = byId("forget-token");
let asking = null;

export const token = () => sessionStorage.getItem(KEY);

/** Requests that are refused together share one question. */
export function askForToken({ refused }) {
  asking ??= new Promise((resolve) => {
    const form = dialog.querySelector("form");
    byId("token-refused").hidden = !refused;
    dialog.onclose = () => {
      if (dialog.returnValue) sessionStorage.setItem(KEY, form.elements.token.value.trim());
      forget.hidden = !token();
      form.reset();
      asking = null;
      resolve();
    };
    dialog.returnValue = "";
    dialog.showModal();
  });
  return asking;
}

forget.hidden = !token();
forget.onclick = () => {
  sessionStorage.removeItem(KEY);
  location.reload();
};
