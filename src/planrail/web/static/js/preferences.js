// What this browser remembers. Where storage is blocked, it lasts as long as the page.

const fallback = new Map();

/** Pages under different prefixes of one site share its storage, and must not get each other's tokens or drafts. */
export const storageKey = (name) => `planrail${location.pathname === "/" ? "" : location.pathname}.${name}`;

export function remembered(name) {
  try {
    return localStorage.getItem(storageKey(name)) ?? fallback.get(name);
  } catch {
    return fallback.get(name);
  }
}

export function remember(name, value) {
  try {
    localStorage.setItem(storageKey(name), value);
  } catch {
    fallback.set(name, value);
  }
}

/** What was typed and not yet sent. It outlasts a reload, but not the tab. */
export function draftOf(name) {
  try {
    return JSON.parse(sessionStorage.getItem(storageKey(name))) ?? fallback.get(name);
  } catch {
    return fallback.get(name);
  }
}

export function keepDraft(name, draft) {
  fallback.set(name, draft);
  try {
    sessionStorage.removeItem(storageKey(name));
    if (draft) sessionStorage.setItem(storageKey(name), JSON.stringify(draft));
  } catch {
    // The fallback has it.
  }
}

export function forgetDrafts() {
  try {
    for (const key of Object.keys(sessionStorage)) if (key.startsWith(storageKey(""))) sessionStorage.removeItem(key);
  } catch {
    // Then they last only as long as the page.
  }
}

export function applyTheme() {
  const theme = remembered("theme");
  if (theme) document.documentElement.dataset.theme = theme;
}

export function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  remember("theme", (remembered("theme") ?? system) === "dark" ? "light" : "dark");
  applyTheme();
}
