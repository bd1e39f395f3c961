// A card for each kind of question.

import { deliberate } from "./aim.js";
import { sendAnswer } from "./answering.js";
import { get, pagePath } from "./api.js";
import { fill, h } from "./dom.js";
import { argumentEditor, missing, planEditor } from "./editors.js";
import { argumentList, asText, number, unmasked } from "./format.js";
import { t } from "./i18n.js";
import { icon, stateIcon } from "./icons.js";
import { place } from "./navigation.js";
import { acting, loadInto, problemLine, toast } from "./notices.js";
import { overview } from "./overview.js";
import { draftOf, keepDraft } from "./preferences.js";
import { listing } from "./program.js";
import { argumentTable, withReferences } from "./sources.js";
import { callHeading, isUndo, warning, warningsOf, writeTable } from "./writes.js";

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
const paragraph = (text, style = "") => text && h(`p.words${style}`, null, unmasked(text));

const heading = (text) => h("h3.label", null, text);

const guessesIn = ({ rows }) => rows.flatMap((row) => row.values).filter(({ doubt }) => doubt === "untraced");

export const isApproval = ({ kind }) => kind === "approve" || kind === "plan";

/** Whether one line of text answers it. One box cannot say which of several guesses it replaces. */
export const takesText = (question) =>
  question.kind === "value" && !question.data.review && !question.data.form && guessesIn(question).length <= 1;

/** The runtime words a guess in the task's language and for a terminal, so the page has its own words for one. */
export function wordsOf(question) {
  const { kind, words, data, rows } = question;
  if (kind !== "value" || !rows.length) return words;
  if (!takesText(question)) return "";
  const about = { tool: rows[0].tool, parameter: data.parameter, guess: JSON.stringify(data.guess) };
  return data.parameter === "expression"
    ? t("A calculation uses {guess}, which nobody gave. What should it be?", about)
    : t("{tool} needs a value for '{parameter}', and none was given. What should it be?", about);
}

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

/** What leads to the writes is folded away where they are listed. */
const folded = (title, content, isOpen) => h("details", { open: isOpen }, h("summary.label", null, title), content);

function planSummary(data) {
  const { plan, diff } = data;
  const steps = (plan.steps ?? []).map((step) => stepLine(step, data));
  return h(
    "div.stack",
    null,
    h("ol.plan-steps", null, steps),
    diff?.removed?.length > 0 && h("p.muted", null, t("Removed: {steps}", { steps: diff.removed.join(", ") })),
    plan.inputs && [heading(t("Inputs")), argumentTable(plan.inputs)],
  );
}

/** The writes that a question is about, and then the plan or program that makes them. */
function subject({ kind, data, rows, also, staying, routines }, select) {
  const lines = [...new Set(rows.filter((row) => !row.routine).map((row) => row.line))];
  return [
    staying.length > 0 && [
      heading(t("Will not be reversed")),
      writeTable(staying, { isPast: true }),
      heading(t("Will be reversed")),
    ],
    rows.length > 0 && writeTable(rows, { select }),
    also.length > 0 && [heading(t("Approving also lets these writes go ahead")), writeTable(also)],
    kind === "plan" && data.plan && folded(t("Plan"), planSummary(data), true),
    kind === "plan" && data.program && folded(t("Program"), listing(data.program, null, lines, routines), !rows.length),
  ].filter(Boolean);
}

/** The same for a question of the open run that may have been answered long ago. */
export function subjectOf({ id }, select) {
  const node = h("div.stack");
  const path = pagePath(place().run, `/questions/${encodeURIComponent(id)}`);
  const show = (question) => fill(node, subject(question, select));
  loadInto(node, () => get(path), show);
  return node;
}

/**
 * What was typed for this question. A draft belongs to one version, except that what was sent and refused is shown
 * again under the error.
 */
function draftFor({ name, version, data }) {
  const draft = draftOf(name);
  return draft?.version === version || (draft?.sent && data.error) ? draft : null;
}

/** Approve, edit or reject. The rows that need attention come first, and are named again right above the buttons. */
function approval(card, summary, makeEditor) {
  const { button, answer, keep, data, rows } = card;
  const body = h("div.stack");
  const warnings = [warningsOf(rows), card.cautions.map((text) => warning(text))];
  const plain = (id, onclick, ...label) => h("button", { type: "button", onclick, "data-id": id }, label);
  function show() {
    const always = card.offers_always && button(t("Always approve this tool"), () => "always", ".quiet");
    if (always) always.title = t("Also approves this tool's later calls in this conversation.");
    const buttons = [
      button(t("Approve"), () => true, ".primary"),
      makeEditor && plain("edit", () => edit().focus(), icon("edit"), t("Edit")),
      button(t("Reject"), () => false),
      plain("reject", () => reject().focus(), t("Reject with a reason")),
      always,
    ];
    fill(body, summary, warnings, h("div.buttons", null, buttons));
  }
  function discard() {
    keep({});
    fill(card.problem);
    show();
  }
  function edit(typed) {
    const askedFor = card.kind === "value" ? guessesIn(card).map(({ name }) => name) : [];
    const editor = makeEditor({ ...data, askedFor }, typed);
    editor.node.addEventListener("input", () => keep({ edit: editor.typed() }));
    const approve = button(t("Approve with changes"), editor.read, ".primary");
    // Enter only checks the value, since it may be a repeat of the one that opened the editor.
    const check = acting(() => (editor.read(), approve.focus()), card.problem);
    editor.node.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && !event.isComposing && event.target.matches("[data-one-line]")) check(event);
    });
    const buttons = [approve, plain("edit", discard, t("Discard changes"))];
    fill(body, !data.plan && rows.map(callHeading), editor.node, warnings, h("div.buttons", null, buttons));
    return editor.node.querySelector("textarea") ?? body;
  }
  function reject(value) {
    const label = t("Why? The model will read this.");
    const oninput = () => keep({ reason: input.value });
    const input = h("input", { "aria-label": label, placeholder: label, autocomplete: "off", value, oninput });
    // A second Enter after the one that opened this box must not reject.
    input.addEventListener("keydown", (event) => event.key === "Enter" && !input.value && event.preventDefault());
    const onclick = answer(() => (input.value.trim() ? { reject: input.value.trim() } : false));
    const buttons = [h("button.primary", { onclick }, t("Reject")), plain("reject", discard, t("Back"))];
    fill(body, summary, warnings, h("form.buttons", null, input, buttons));
    return input;
  }
  const draft = draftFor(card);
  if (makeEditor && draft?.edit) edit(draft.edit);
  else if (draft?.reason) reject(draft.reason);
  else if (makeEditor && data.edit instanceof Object && draft?.version !== card.version)
    edit(makeEditor.typedFor(data.edit));
  else show();
  return body;
}

function valueForm(card) {
  const { words, data, answer, button, keep, select } = card;
  const input = h("input", {
    "aria-label": words,
    placeholder: data.parameter ?? t("Your answer"),
    autocomplete: "off",
    value: draftFor(card)?.value,
    oninput: () => keep({ value: input.value }),
  });
  function read() {
    if (input.value.trim()) return input.value.trim();
    input.focus();
    throw missing(input.placeholder);
  }
  const guessed = data.guess != null && button(t("Yes, use “{guess}”", { guess: asText(data.guess) }), () => true);
  const refuse = data.tool && button(t("Refuse the call"), () => false);
  const buttons = [h("button.primary", { onclick: answer(read) }, t("Answer")), guessed, refuse];
  return [subject(card, select), h("form.buttons", null, input, buttons)];
}

/** The fields that a tool, such as an MCP server's, wants filled in. */
function toolForm(card) {
  const { data, button, keep } = card;
  const empty = Object.fromEntries(Object.keys(data.form.properties ?? {}).map((field) => [field, ""]));
  const askedFor = data.form.required?.filter((field) => data.form.properties?.[field]?.default === undefined);
  const editor = argumentEditor({ args: {}, parameters: data.form, askedFor }, draftFor(card)?.edit ?? empty);
  editor.node.addEventListener("input", () => keep({ edit: editor.typed() }));
  const read = () => (editor.read() === true ? {} : editor.read());
  const buttons = [button(t("Answer"), read, ".primary"), button(t("Refuse the call"), () => ({ reject: "" }))];
  return [editor.node, h("div.buttons", null, buttons)];
}

function outcomeChoices(card) {
  const { words, rows, button, select } = card;
  // The runtime's own words name the answers that are typed in a terminal.
  const about = t(
    "This call was started and gave no result. It may have taken effect, or still be under way. Check before you choose.",
  );
  // None is the main button: only the person can know.
  const choices = [
    button(t("It took effect"), () => "done"),
    button(t("It did not: run it again"), () => "retry"),
    button(t("It did not: skip it"), () => "skip"),
  ];
  return [paragraph(rows.length ? about : words), subject(card, select), h("div.buttons", null, choices)];
}

function controlsFor(card) {
  const { kind, words, data, button, select } = card;
  if (kind === "outcome") return outcomeChoices(card);
  if (kind === "value" && data.review) {
    const choices = [button(t("Run this step"), () => "yes"), button(t("Skip it"), () => "no")];
    return [paragraph(words), h("div.buttons", null, choices)];
  }
  if (kind === "value" && data.form) return [paragraph(words), toolForm(card)];
  if (takesText(card)) return [paragraph(words), valueForm(card)];
  const shown = subject(card, select);
  if (!shown.length) return approval(card, [paragraph(words), Object.keys(data).length > 0 && argumentTable(data)]); // A strategy's own.
  const makeEditor = data.plan ? planEditor : data.args && argumentEditor;
  if (data.repeat) return approval({ ...card, cautions: [words] }, shown, makeEditor);
  return [paragraph(words, data.program ? ".sentence" : ""), approval(card, shown, makeEditor)];
}

function titleOf(question) {
  const { kind, data, rows } = question;
  if (kind === "plan" && rows.some(isUndo)) return t("Undo these writes?");
  if (kind === "plan" && !data.plan && rows.length > 1) {
    return t("Approve these {count} writes?", { count: number(rows.length) });
  }
  if (kind === "plan" && !data.plan && rows.length) return t("Approve this write?");
  if (data.program) return t("Run this program?");
  if (data.review) return t("Run this step?");
  if (kind === "value" && guessesIn(question).length > 1) return t("Are these values right?");
  return kind === "approve" && !data.tool ? t("Approve?") : TITLES[kind];
}

/** `question` is in the server's form for the page. `select` is given where a value's source can be opened. */
export function questionCard(runId, question, { driver, select }) {
  const { version, data } = question;
  const name = `answer ${runId} ${question.id}`;
  const problem = problemLine();
  const controls = h("fieldset.stack");
  const keep = (typed) => keepDraft(name, { ...typed, version });
  const answer = (read) =>
    deliberate(async (event) => {
      const given = read();
      controls.toggleAttribute("data-pressed", !!event.pointerType);
      keep({ ...draftFor({ ...question, name }), sent: true }); // The run may still send it back.
      const { resumed } = await sendAnswer(runId, question, given);
      const hasOthers = overview.questions.some((other) => other.run === runId && other.version !== version);
      const note =
        driverNote(driver) || (hasOthers && t("Stored. The run goes on once its other questions are answered."));
      if (!resumed && note) toast(note);
      controls.closest("main")?.focus({ preventScroll: true });
      controls.disabled = true;
    }, problem);
  const button = (label, read, style = "") =>
    h(`button${style}`, { type: "button", onclick: answer(read) }, h("span.line", null, label));
  const error = data.error && warning(asText(data.error), ".bad");
  fill(controls, error, controlsFor({ ...question, words: wordsOf(question), name, problem, keep, answer, button, select }));

  const title = titleOf(question);
  const held = t(
    "This question can be answered here once the run stops to wait. A program may be asking it elsewhere.",
  );
  return h(
    "section.card.question",
    { "aria-label": title },
    h("h2", null, stateIcon("asking"), title),
    controls,
    problem,
    h("small.held", null, held),
    driverNote(driver) && h("small", null, driverNote(driver)),
  );
}
