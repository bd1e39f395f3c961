// A run's title, its totals, and what can be done to it as a whole.

import { download, get, post, runPath } from "./api.js";
import { fill, h, memo } from "./dom.js";
import { forkDialog } from "./fork.js";
import { duration, fact, moment, number, runState, stateName } from "./format.js";
import { t } from "./i18n.js";
import { icon, stateIcon } from "./icons.js";
import { acting, copy, dialog } from "./notices.js";
import { refresh } from "./overview.js";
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

function actions(id, run, state, questions) {
  const button = (name, label, action, style = ".quiet") =>
    h(`button${style}`, { onclick: acting(action), "data-id": label }, icon(name), label);
  const send = (verb) => () => post(runPath(id, verb)).then(refresh);
  const unfinished = ["interrupted", "queued"].includes(state);
  const resumable = unfinished
    ? !questions.length
    : ["partial", "failed", "cancelled"].includes(state) && run.may_resume;
  const open = ["asking", "interrupted", "queued", "running"].includes(state);
  return [
    resumable &&
      run.driver === "here" &&
      button("play", t("Resume"), send("/resume"), unfinished ? ".primary" : ".quiet"),
    open && button("stop", t("Cancel"), send("/cancel")),
    button("fork", t("Fork"), () => forkDialog(id, run)),
    button("download", t("Export plan"), () => download(runPath(id, "/export"), `${id}.yaml`)),
    button("download", t("Events"), () => download(runPath(id, "/events"), `${id}.json`)),
  ];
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
  const totals = h("dl.facts");
  function draw(run, questions) {
    const state = runState(run.status);
    const bar = () =>
      h("div.bar", null, statePill(state), origin(id, run), h("div.buttons", null, actions(id, run, state, questions)));
    const long = run.task.length > LONG_TASK;
    const title = () => h("h1.words", { "data-long": long, tabindex: long && "0" }, run.task);
    fill(
      node,
      keep("bar", [state, run.may_resume, questions.length], bar),
      keep("title", [], title),
      fill(
        totals,
        keep("facts", [run], () => facts(run)),
      ),
    );
  }
  return { node, draw };
}
