// Where the reader is. The address names the run. The history entry holds the tab and the selection, so that a reload
// keeps them and Back closes the details before it leaves the run.

import { parseExactly } from "./api.js";

export const runLink = (id) => `#/runs/${encodeURIComponent(id)}`;

export function place() {
  const id = location.hash.match(/^#\/runs\/(.+)$/)?.[1];
  const run = id && new URLSearchParams(`id=${id}`).get("id");
  return { depth: 0, ...parseExactly(history.state ?? "{}"), run };
}

/**
 * Move to `hash`. The state may have a `tab`, a `selection`, the `depth` of entries that Back must pass to close that,
 * and the settings with which a conversation's first task was just `sent`.
 */
export function go(hash, state = {}, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](JSON.stringify(state), "", hash);
  dispatchEvent(new Event("popstate"));
}
