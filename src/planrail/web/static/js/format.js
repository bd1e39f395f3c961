// Numbers, times and states in words.

import { h } from "./dom.js";
import { language, t } from "./i18n.js";

const NUMBER = new Intl.NumberFormat(language);
const RELATIVE = new Intl.RelativeTimeFormat(language, { style: "narrow" });
const DATE = new Intl.DateTimeFormat(language, { month: "short", day: "numeric" });
const MOMENT = new Intl.DateTimeFormat(language, { dateStyle: "medium", timeStyle: "short" });

const STATES = {
  asking: t("Needs you"),
  queued: t("Queued"),
  running: t("Running"),
  completed: t("Completed"),
  partial: t("Partial"),
  failed: t("Failed"),
  cancelled: t("Cancelled"),
  interrupted: t("Interrupted"),
  waiting: t("Waiting"),
  done: t("Done"),
  skipped: t("Skipped"),
  stopped: t("Stopped"),
  rejected: t("Rejected"),
  not_run: t("Not run"),
  unexpected: t("Not as expected"),
  reused: t("Reused"),
  unknown: t("Outcome unknown"),
  pending: t("Waiting"),
  doing: t("Running"),
};

export const stateName = (state) => STATES[state] ?? state;

/** A run that waits needs a person, unlike a step that waits. */
export const runState = (status) => (status === "waiting" ? "asking" : status);

export const number = (value) => NUMBER.format(value);
export const moment = (seconds) => MOMENT.format(seconds * 1000);
export const tokens = (count) => (count ? t("{count} tokens", { count: number(count) }) : "");
export const asText = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));
export const pretty = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

/** Shows the characters that would otherwise reorder the text around them, as in something to approve. */
export const unmasked = (text) => text.replace(/[\u202a-\u202e\u2066-\u2069]/g, "\ufffd");

export const argumentList = (args, show = asText) =>
  Object.entries(args ?? {})
    .map(([name, value]) => unmasked(`${name}: ${show(value)}`))
    .join(", ");

export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

/** How long a finished step or call took. */
export const took = (row) =>
  row?.to == null || ["question", "thought"].includes(row.kind) ? "" : duration(row.to - row.from);

/** One entry of a `dl.facts`, if it has a value. */
export const fact = (name, value, title) => !!value && h("div", { title }, h("dt", null, name), h("dd", null, value));

export function ago(seconds) {
  const minutes = Math.floor((Date.now() / 1000 - seconds) / 60);
  if (minutes < 1) return t("just now");
  if (minutes < 60) return RELATIVE.format(-minutes, "minute");
  if (minutes < 24 * 60) return RELATIVE.format(-Math.floor(minutes / 60), "hour");
  return DATE.format(seconds * 1000);
}
