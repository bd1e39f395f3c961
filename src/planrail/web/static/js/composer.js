// The box in which a task is typed.

import { ApiError, post } from "./api.js";
import { h } from "./dom.js";
import { t } from "./i18n.js";
import { icon } from "./icons.js";
import { go, runLink } from "./navigation.js";
import { acting, problemLine } from "./notices.js";
import { refresh } from "./overview.js";
import { draftOf, keepDraft } from "./preferences.js";

const STRATEGIES = {
  "": t("Default strategy"),
  auto: t("Automatic"),
  plan: t("Plan first"),
  react: "ReAct",
  program: t("Program"),
  decompose: t("Decompose"),
};

const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(6)), (byte) => byte.toString(16).padStart(2, "0")).join("");

/** Starts a conversation, or continues the one whose `last` turn is given, with that turn's settings. */
export function composer(last = null, onSent = null) {
  const name = `task ${last?.session ?? ""}`;
  const inherited = last?.strategy.split(" ")[0];
  const draft = draftOf(name) ?? { strategy: inherited, review: last?.review_plan };
  const label = last ? t("Continue the conversation") : t("Describe a task");
  const text = h("textarea", { rows: last ? 1 : 3, placeholder: label, "aria-label": label, value: draft.task });
  const option = ([value, words]) => h("option", { value, selected: value === draft.strategy }, words);
  const strategy = h("select", { "aria-label": t("Strategy") }, Object.entries(STRATEGIES).map(option));
  const review = h("input", { type: "checkbox", checked: draft.review });
  const send = h("button.primary.square", { "aria-label": t("Send"), title: t("Send") }, icon("send"));
  const problem = problemLine();
  let busy = false;

  // The id belongs to the draft, so sending it again after a lost reply cannot start the task twice.
  let id = draft.id ?? newId();
  function save() {
    id = newId();
    keepDraft(name, { id, task: text.value, strategy: strategy.value, review: review.checked });
  }

  const onsubmit = acting(async () => {
    const [sent, typed] = [id, text.value];
    if (!typed.trim()) return;
    if (busy) throw new ApiError(409, "busy", t("The last turn is still at work. Wait for it, or cancel it."));
    const session = last?.session ?? sent;
    const task = { id, task: typed.trim(), session, strategy: strategy.value || null, review_plan: review.checked };
    await post("runs", task).catch((error) => {
      if (error.status !== 409) throw error;
    });
    if (text.value.startsWith(typed)) text.value = text.value.slice(typed.length);
    save();
    onSent?.(sent);
    go(runLink(sent), { sent: last ? undefined : { ...task, task: undefined, strategy: strategy.value } });
    refresh();
  }, problem);
  text.addEventListener("keydown", (event) => {
    // The Enter that picks a word in an input method must not send. Safari marks it only by this key code.
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229) onsubmit(event);
  });
  send.addEventListener("click", () => text.focus());

  const settings = [strategy, h("label.check", null, review, t("Review the plan first"))];
  const form = h(
    "form.composer",
    { onsubmit, oninput: save, "data-compact": !!last },
    text,
    h("div.options", null, settings, send),
  );
  return { node: h("div", null, form, problem), focus: () => text.focus(), setBusy: (now) => (busy = now) };
}
