// A run's title, its totals, and what can be done to it as a whole.

import { deliberate } from "./aim.js";
import { download, get, post, runPath } from "./api.js";
import { fill, h, memo } from "./dom.js";
import { forkDialog } from "./fork.js";
import { duration, fact, moment, number, runState, stateName } from "./format.js";
import { t } from "./i18n.js";
import { icon, stateIcon } from "./icons.js";
import { acting, copy, dialog } from "./notices.js";
import { refresh } from "./overview.js";
import { isOver } from "./sending.js";
import { pictures } from "./text.js";
import { runLink } from "./navigation.js";

const LONG_TASK = 160;

export const statePill = (state) => h("span.pill", { "data-state": state }, stateIcon(state), stateName(state));

function origin(id, run) {
  const copyId = h(
    "button.link",
    { onclick: () => copy(id), title: t("Copy the run's id"), "data-id": "id" },
    h("span.line", null, id),
  );
  return h("small", null, moment(run.created), " · ", copyId);
}

const isOff = (button) => button.getAttribute("aria-disabled") === "true";

/** A run has the same buttons in every state, so that none takes the place, or the focus, of another. */
function actions(id, run) {
  const button = (name, label, onclick) => h("button.quiet", { onclick }, icon(name), label);
  function sender(name, label, verb) {
    const send = deliberate(() => post(runPath(id, verb)).then(refresh));
    const node = button(name, label, (event) => isOff(node) || send(event));
    return node;
  }
  const saver = (label, path, filename) => {
    const save = acting(() => download(runPath(id, path), filename));
    const node = button("download", label, (event) => isOff(node) || save(event));
    return node;
  };
  const resume = sender("play", t("Resume"), "/resume");
  const cancel = sender("stop", t("Cancel"), "/cancel");
  const fork = button("fork", t("Fork"), () => forkDialog(id, run));
  const exportPlan = saver(t("Export plan"), "/export", `${id}.yaml`);
  const events = saver(t("Events"), "/events", `${id}.json`);
  const node = h("div.buttons", null, resume, cancel, !run.is_undo && [fork, exportPlan], events);

  function draw({ status, driver, may_resume, has_work_to_export }, questions) {
    const isIdle = ["interrupted", "queued"].includes(status);
    const hasStopped = ["partial", "failed", "cancelled"].includes(status);
    const canResume = driver === "here" && (isIdle ? !questions.length : hasStopped && may_resume);
    resume.className = canResume && isIdle ? "primary" : "quiet";
    resume.setAttribute("aria-disabled", !canResume);
    cancel.setAttribute("aria-disabled", isOver({ status }));
    exportPlan.setAttribute("aria-disabled", !has_work_to_export);
    return node;
  }
  return { draw };
}

function facts(run) {
  const showAttached = acting(async () => {
    const [{ images, documents }] = (await get(runPath(run.id, "/events?key="))).events;
    const names = documents.map(({ name }) => h("p.words", null, name));
    dialog(t("Attached"), h("div.stack", null, pictures(images), names));
  });
  const { usage } = run;
  const failed = run.failed_model_calls && t("{count} failed", { count: run.failed_model_calls });
  const shares = { input: usage.input_tokens, output: usage.output_tokens, cached: usage.cached_tokens };
  const spent = usage.input_tokens + usage.output_tokens;
  return [
    fact(t("Agent"), run.agent),
    fact(t("Model"), run.model),
    fact(t("Strategy"), run.strategy, run.reason),
    fact(t("Model calls"), [number(usage.model_calls), failed].filter(Boolean).join(" + ")),
    fact(t("Tool calls"), number(usage.tool_calls)),
    fact(t("Tokens"), spent && number(spent), t("{input} in, {output} out, {cached} cached", shares)),
    fact(t("Cost"), usage.cost && usage.cost.toFixed(4)),
    fact(t("Time"), run.clock && duration(run.clock)),
    fact(t("Attached"), run.attached > 0 && h("button.link", { onclick: showAttached }, run.attached)),
    fact(t("Forked from"), run.forked_from && h("a", { href: runLink(run.forked_from) }, run.forked_from)),
  ];
}

export function runHeader(id) {
  const keep = memo();
  const node = h("header.run-head");
  const bar = h("div.bar");
  const totals = h("dl.facts");
  function draw(run, questions) {
    const state = runState(run.status);
    const standing = () => h("div.standing", null, statePill(state), origin(id, run));
    const buttons = keep("actions", [], () => actions(id, run));
    const long = run.task.length > LONG_TASK;
    const title = () => h("h1.words", { "data-long": long, tabindex: long && "0" }, run.task);
    fill(
      node,
      fill(bar, keep("standing", [state], standing), buttons.draw(run, questions)),
      keep("title", [], title),
      fill(
        totals,
        keep("facts", [run], () => facts(run)),
      ),
    );
  }
  return { node, draw };
}
