// Who is signed in, on a server that has users. At a shared desk, an approval is given in that name.

import { actOnlyFor } from "./api.js";
import { fill, h } from "./dom.js";
import { t } from "./i18n.js";
import { toast } from "./notices.js";
import { refresh } from "./overview.js";
import { draftOf, forgetDrafts, keepDraft, remember, remembered, storageKey } from "./preferences.js";

/** Only a new page is sure to hold nothing of the last user's. */
function startAfresh() {
  fill(document.body);
  location.replace(location.pathname);
}

function leave() {
  forgetDrafts();
  startAfresh();
}

function signOut() {
  remember("token", "");
  leave();
}

/** Give this tab to `user`, without the drafts of anyone else. False if it must load anew for that. */
export function admit(user) {
  if (!actOnlyFor(user)) {
    startAfresh();
    return false;
  }
  if ((draftOf("user") ?? user) !== user) {
    forgetDrafts();
    toast(t("Someone else has signed in, so this tab has dropped what it showed."));
  }
  keepDraft("user", user);
  addEventListener("otheruser", startAfresh, { once: true });
  addEventListener("storage", followOtherTab);
  return true;
}

/** A hidden tab asks the server nothing, so it would not learn of a sign-in or a sign-out. */
function followOtherTab({ key, newValue }) {
  if (key !== storageKey("token")) return;
  if (newValue) refresh();
  else leave();
}

/** A sign-in by the site's own cookie leaves no token here, and only that site can end it. */
export function accountRow(user) {
  const name = t("Signed in as {user}", { user });
  const button = remembered("token") ? h("button.quiet", { onclick: signOut }, t("Sign out")) : null;
  return h("footer", null, h("small.line", { title: name }, name), button);
}
