// A card for each kind of question.

import { post, runPath } from "./api.js";
import { fill, h } from "./dom.js";
import { argumentEditor, planEditor } from "./editors.js";
import { argumentList, asText } from "./format.js";
import { t } from "./i18n.js";
import { icon, stateIcon } from "./icons.js";
import { acting, problemLine, toast } from "./notices.js";
import { refresh } from "./overview.js";
import { draftOf, keepDraft } from "./preferences.js";
import { listing } from "./program.js";
import { argumentTable, isDoubtful, originMeaning, withReferences } from "./sources.js";

const DOUBTS_NAMED = 10;
const WRITES_UNSCROLLED = 5;

const TITLES = {
  plan: t("Approve this plan?"),
  approve: t("Approve this call?"),
  value: t("A value is missing"),
  outcome: t("Did this call take effect?"),
};

export function driverNote(driver) {
  if (driver === "fleet") return t("A fleet drives this run. Answers are stored here, and a worker goes on with them.");
  if (driver === "other")
    return t("Another program started this run. Answers are stored here; resume it from that program.");
  return "";
}

const literal = (value) => (/^\{\{[^{}]+\}\}$/.test(asText(value)) ? value : JSON.stringify(value));
const warning = (text, style = "") => h(`p.callout${style}`, null, icon("warning"), h("span.words", null, text));

const guessCount = ({ sources = [] }) => sources.filter(({ origin }) => origin === "untraced").length;

/** A question's own words, without the lines below them that describe its calls, which the page draws itself. */
export const wordsOf = ({ text, data }) =>
  data.detail_lines > 0 ? text.split("\n").slice(0, -data.detail_lines).join("\n") : text;

function stepLine(step, { diff, writes }) {
  const call = step.tool ? `${step.tool}(${argumentList(step.args, literal)})` : (step.expr ?? step.ask);
  const conditions = ["for_each", "when"]
    .filter((name) => step[name])
    .map((name) => h("code.muted", null, `${name}: ${asText(step[name])}`));
  const tags = [
    writes?.includes(step.id) && h("span.tag.write", null, t("write")),
    diff?.added?.includes(step.id) && h("span.tag.added", null, t("new")),
    diff?.changed?.includes(step.id) && h("span.tag.changed", null, t("changed")),
  ];
  const words = step.description && h("span.muted", null, step.description);
  return h(
    "li",
    null,
    h("b", null, step.id),
    h("div", null, call && h("code", null, withReferences(call)), conditions, tags, words),
  );
}

function callTable({ tool, args, sources, line }, select) {
  const where = line && h("small", null, t("line {line}", { line }));
  return h("div.call", null, h("code.call-name", null, tool, where), argumentTable(args, sources, select));
}

/** One warning for each kind of doubt, above the calls, since a long list could hide a marked row. */
function doubts(calls) {
  const doubtful = calls.flatMap((call) => call.sources ?? []).filter(isDoubtful);
  return [...Map.groupBy(doubtful, (source) => source.origin)].map(([origin, sources]) => {
    const values = new Set(sources.map((source) => `${source.parameter} = ${asText(source.value).slice(0, 80)}`));
    const named = [...values].slice(0, DOUBTS_NAMED).join(", ");
    const rest = values.size > DOUBTS_NAMED ? t(" and {count} more", { count: values.size - DOUBTS_NAMED }) : "";
    return warning(`${named}${rest}\n${originMeaning(origin)}`, origin === "assumed" ? "" : ".bad");
  });
}

function planSummary(data, select) {
  const { plan, diff, calls = [] } = data;
  const steps = (plan.steps ?? []).map((step) => stepLine(step, data));
  return [
    h("ol.plan-steps", null, steps),
    diff?.removed?.length > 0 && h("p.muted", null, t("Removed: {steps}", { steps: diff.removed.join(", ") })),
    plan.inputs && [h("h3.label", null, t("Inputs")), argumentTable(plan.inputs)],
    calls.map((call) => callTable(call, select)),
  ];
}

function programSummary({ program, calls }, select) {
  const lines = calls.map((call) => call.line);
  const byTool = [...Map.groupBy(calls, (call) => call.tool)].map(([tool, all]) => `${all.length} × ${tool}`);
  const tables = calls.map((call) => callTable(call, select));
  return [
    calls.length > 0 && [
      h("h3.label", null, t("Writes: {calls}", { calls: byTool.join(", ") })),
      h("div.stack.writes", { "data-long": calls.length > WRITES_UNSCROLLED, tabindex: "0" }, tables),
      program && h("h3.label", null, t("Program")),
    ],
    program && listing(program, null, lines),
  ];
}

/** The program, plan or call that a question is about, if any. */
export function subjectOf({ kind, data }, select) {
  if (kind === "plan" && data.program) return programSummary(data, select);
  if (kind === "plan" && data.plan) return planSummary(data, select);
  if (kind === "plan" && data.calls?.length) return programSummary(data, select);
  return !!data.args && callTable(data, select);
}

/** Approve, edit or reject. `card.name` keys the draft, and stays the same when a question comes back with an error. */
function approval(card, summary, makeEditor) {
  const { name, button, answer, data } = card;
  const body = h("div.stack");
  const plain = (id, onclick, ...label) => h("button", { type: "button", onclick, "data-id": id }, label);
  function show() {
    keepDraft(name, null);
    fill(card.problem);
    const buttons = [
      button(t("Approve"), () => true, ".primary"),
      makeEditor && plain("edit", () => edit().focus(), icon("edit"), t("Edit")),
      button(t("Reject"), () => false),
      plain("reject", () => reject().focus(), t("Reject with a reason")),
    ];
    fill(body, summary, h("div.buttons", null, buttons));
  }
  function edit(typed) {
    const editor = makeEditor(data, typed);
    const save = () => keepDraft(name, { edit: editor.typed() });
    editor.node.addEventListener("input", save);
    const buttons = [
      button(t("Approve with changes"), editor.read, ".primary"),
      plain("edit", show, t("Discard changes")),
    ];
    fill(body, editor.node, h("div.buttons", null, buttons));
    return editor.node.querySelector("textarea") ?? body;
  }
  function reject(value) {
    const label = t("Why? The model will read this.");
    const oninput = () => keepDraft(name, { reason: input.value });
    const input = h("input", { "aria-label": label, placeholder: label, autocomplete: "off", value, oninput });
    const onsubmit = answer(() => (input.value.trim() ? { reject: input.value.trim() } : false));
    const buttons = [h("button.primary", null, t("Reject")), plain("reject", show, t("Back"))];
    fill(body, summary, h("form.buttons", { onsubmit }, input, buttons));
    return input;
  }
  const draft = draftOf(name);
  if (makeEditor && draft?.edit && (!draft.sent || data.error)) edit(draft.edit);
  else if (makeEditor && data.edit instanceof Object) edit(makeEditor.typedFor(data.edit));
  else if (draft?.reason && !draft.sent) reject(draft.reason);
  else show();
  return body;
}

function valueForm({ name, text, data, answer, button, select }) {
  const draft = draftOf(name);
  const input = h("input", {
    "aria-label": text,
    placeholder: data.parameter ?? t("Your answer"),
    required: true,
    autocomplete: "off",
    value: !draft?.sent || data.error ? draft?.value : null,
    oninput: () => keepDraft(name, { value: input.value }),
  });
  const guessed = data.guess != null && button(t("Yes, use “{guess}”", { guess: asText(data.guess) }), () => true);
  const refuse = data.tool && button(t("Refuse the call"), () => false);
  const buttons = [h("button.primary", null, t("Answer")), guessed, refuse];
  const form = h("form.buttons", { onsubmit: answer(() => input.value.trim()) }, input, buttons);
  const sources = data.sources ?? [{ parameter: data.parameter, origin: "untraced", value: data.guess }];
  return [data.tool && callTable({ ...data, sources }, select), form];
}

/** The fields that a tool, such as an MCP server's, wants filled in. */
function toolForm({ name, data, button }) {
  const draft = draftOf(name);
  const empty = Object.fromEntries(Object.keys(data.form.properties ?? {}).map((field) => [field, ""]));
  const typed = draft && (!draft.sent || data.error) ? draft.edit : empty;
  const editor = argumentEditor({ args: {}, parameters: data.form }, typed);
  editor.node.addEventListener("input", () => keepDraft(name, { edit: editor.typed() }));
  const read = () => (editor.read() === true ? {} : editor.read());
  const buttons = [button(t("Answer"), read, ".primary"), button(t("Refuse the call"), () => ({ reject: "" }))];
  return [editor.node, h("div.buttons", null, buttons)];
}

function controlsFor(card) {
  const { kind, text, data, button, select } = card;
  const words = h("p.words", null, text);
  if (kind === "value" && data.review) {
    const choices = [button(t("Run this step"), () => "yes"), button(t("Skip it"), () => "no")];
    return [words, h("div.buttons", null, choices)];
  }
  if (kind === "value" && data.form) return [words, toolForm(card)];
  // One box cannot say which of several values it replaces, so such a call is edited like any other.
  if (kind === "value" && guessCount(data) <= 1) return [words, valueForm(card)];
  if (kind === "outcome") {
    // None is the main button: only the person can know.
    const choices = [
      button(t("It took effect"), () => "done"),
      button(t("It did not: run it again"), () => "retry"),
      button(t("It did not: skip it"), () => "skip"),
    ];
    return [words, data.tool && callTable(data, select), h("div.buttons", null, choices)];
  }
  // The card shows the call or plan itself. Only a repeat, or an edit that was sent back, needs the runtime's words.
  const cautions = [
    data.error && warning(data.error, ".bad"),
    data.repeat && warning(text),
    doubts(data.calls ?? [data]),
  ];
  const subject = subjectOf(card, select);
  if (subject) return [cautions, approval(card, subject, data.plan ? planEditor : data.args && argumentEditor)];
  return approval(card, [words, Object.keys(data).length > 0 && argumentTable(data)]); // A strategy's own question.
}

function titleOf({ kind, data }) {
  if (data.program) return data.calls?.length ? t("Approve these writes?") : t("Run this program?");
  if (data.calls?.length && !data.plan) return t("Approve these writes?");
  if (data.review) return t("Run this step?");
  if (kind === "value" && guessCount(data) > 1) return t("Are these values right?");
  return kind === "approve" && !data.tool ? t("Approve?") : TITLES[kind];
}

/** `select` is given where a value's source can be opened. */
export function questionCard(runId, question, { driver, select }) {
  const { kind, data } = question;
  const name = `answer ${runId} ${JSON.stringify([kind, data.tool, data.parameter, data.args ?? data.plan ?? question.id])}`;
  const problem = problemLine();
  const controls = h("fieldset.stack");
  const answer = (read) =>
    acting(async (event) => {
      if (event.detail > 1) return; // The second half of a double click, on a card that has just taken another's place.
      const { resumed } = await post(runPath(runId, "/answers"), { answers: { [question.id]: read() } });
      keepDraft(name, draftOf(name) && { ...draftOf(name), sent: true }); // The run may still send it back.
      if (!resumed) toast(driverNote(driver) || t("Stored. The run goes on once its other questions are answered."));
      controls.closest("main")?.focus();
      refresh();
    }, problem);
  const button = (label, read, style = "") =>
    h(`button${style}`, { type: "button", onclick: answer(read) }, h("span.line", null, label));
  fill(controls, controlsFor({ ...question, text: wordsOf(question), name, problem, answer, button, select }));

  const title = titleOf(question);
  const note = driverNote(driver) && h("small", null, driverNote(driver));
  return h(
    "section.card.question",
    { "aria-label": title },
    h("h2", null, stateIcon("asking"), title),
    controls,
    problem,
    note,
  );
}
