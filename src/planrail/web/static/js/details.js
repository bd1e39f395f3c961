// What the inspector says about a call, a step or a subtask.

import { answerText, callName, callRow } from "./activity.js";
import { get, runPath } from "./api.js";
import { progressOf, within } from "./board.js";
import { fill, h } from "./dom.js";
import { forkDialog } from "./fork.js";
import { asText, joined, tokens, took } from "./format.js";
import { statePill } from "./header.js";
import { t } from "./i18n.js";
import { icon, stateIcon } from "./icons.js";
import { modelCall } from "./model.js";
import { acting, loadInto } from "./notices.js";
import { failedFirst, programBody } from "./program.js";
import { subjectOf } from "./questions.js";
import { argumentTable, withReferences } from "./sources.js";
import { block, firstOf, indented, part, pictures } from "./text.js";

const CALLS_LISTED = 50;
const STEP_FIELDS = {
  expr: t("Computes"),
  ask: t("Asks"),
  when: t("Only if"),
  for_each: t("For each"),
  expect: t("Expects"),
  strategy: t("Strategy"),
  review: t("Note"),
};

const standing = (row) =>
  h("div.bar", null, statePill(row?.state ?? "waiting"), h("small", null, joined(took(row), tokens(row?.tokens))));

const eventsAt = async (runId, key) => (await get(runPath(runId, `/events?${new URLSearchParams({ key })}`))).events;

/** A question with what it was about, such as the writes that an approval listed, and its answer. */
function question({ runId, select }, row) {
  const subject = h("div.stack");
  const trace = (selection) => select({ ...selection, call: row.key });
  const show = ([asked]) => fill(subject, subjectOf(asked.question, trace));
  loadInto(subject, () => eventsAt(runId, row.key), show);
  return [part(t("Question"), block(row.text)), part(t("Your answer"), block(indented(answerText(row)))), subject];
}

/** A tool's call. Its row holds only the start of long texts, and a button fetches the rest. */
function toolCall({ runId, board, select }, row) {
  const node = h("div.stack");
  const showAll = acting(async () => {
    const own = Object.assign({}, ...(await eventsAt(runId, row.key)).filter((event) => event.tool));
    const { value } = row.reused && board.calls.has(row.reused) ? (await eventsAt(runId, row.reused)).at(-1) : own;
    draw({ ...row, ...own, text: row.text == null ? null : asText(value), clipped: false });
  });
  function draw(call) {
    const trace = (selection) => select({ ...selection, call: call.key });
    fill(
      node,
      part(t("Arguments"), argumentTable(call.args, call.sources, trace)),
      call.proposed && part(t("Proposed before your edit"), argumentTable(call.proposed)),
      call.starts > 1 && h("p.callout", null, t("It was started {count} times.", { count: call.starts })),
      call.retries?.length > 0 &&
        part(
          t("Failed tries"),
          call.retries.map((error) => block(error, "p.callout.words")),
        ),
      part(t("Result"), block(indented(call.text))),
      pictures(call.images),
      part(call.error ? `${t("Error")}: ${call.error}` : t("Note"), block(call.message)),
      call.clipped && h("div.buttons", null, h("button", { onclick: showAll }, t("Show everything"))),
    );
  }
  draw(row);
  return node;
}

function forkButton({ runId, board }, at, name, call) {
  if (board.parts.get("run").is_undo) return null;
  const onclick = () => forkDialog(runId, board.parts.get("run"), { at, name, call: call?.finished && call });
  return h("div.buttons", null, h("button", { onclick, "data-id": "fork" }, icon("fork"), t("Fork from here")));
}

export const callsUnder = (board, scope) => [...board.calls.values()].filter((call) => within(call.key, scope));

function callList(calls, select) {
  const listed = calls.length > CALLS_LISTED ? failedFirst(calls) : calls;
  const rows = firstOf(listed, CALLS_LISTED, (call) => callRow(call, select));
  return calls.length > 0 && h("div.rows", null, rows);
}

/** A step as one version of its plan has it. */
export const findStep = (board, { plan, version, id }) =>
  board.plans.get(plan)?.versions[version]?.steps.find((step) => step.id === id);

export function stepList({ board, select }, { plan, version }, ids) {
  const row = (id) => {
    const progress = progressOf(board, plan, version, id);
    const words = h(
      "span.what",
      null,
      h("span.title", null, h("span", null, id)),
      h("small.line", null, progress.detail.slice(0, 200)),
    );
    return h(
      "button.row",
      { onclick: () => select({ step: { plan, version, id } }) },
      stateIcon(progress.state),
      words,
    );
  };
  const known = ids.filter((id) => progressOf(board, plan, version, id));
  return known.length > 0 && h("div.rows", null, known.map(row));
}

const nothing = () => [t("Details"), h("p.muted", null, t("Nothing here yet."))];

export function describeCall(context, key) {
  const call = context.board.calls.get(key);
  if (!call) return nothing();
  const bodies = {
    tool: () => [toolCall(context, call), forkButton(context, key, call.name, call)],
    model: () => [modelCall(context.runId, call), call.seq && forkButton(context, call.seq, callName(call))],
    program: () => programBody(call, context.board, context.select),
    thought: () => block(call.text),
    question: () => question(context, call),
  };
  return [callName(call), [standing(call), bodies[call.kind]()]];
}

export function describeStep(context, which) {
  const { board, select } = context;
  const step = findStep(board, which);
  if (!step) return nothing();
  const progress = progressOf(board, which.plan, which.version, which.id);
  const calls = callsUnder(board, progress.scope);
  const tools = calls.filter((call) => call.kind === "tool");
  const only = step.tool && step.for_each == null && tools.length === 1 && tools[0];
  const succeeded = ["done", "unexpected"].includes(progress.state);
  const body = [
    standing(progress),
    progress.unexpected && h("p.callout.words", null, progress.unexpected),
    step.description && h("p.words", null, step.description),
    step.tool && part(t("Call"), [h("code.words", null, step.tool), !only && step.args && argumentTable(step.args)]),
    Object.entries(STEP_FIELDS).map(
      ([name, title]) => step[name] != null && part(title, block(withReferences(asText(step[name])))),
    ),
    only && toolCall(context, only),
    !(only && (succeeded || only.error)) && part(succeeded ? t("Result") : t("Note"), block(indented(progress.detail))),
    part(t("Waits for"), stepList(context, which, step.needs)),
    part(t("Activity"), callList(calls, select)),
    progress.from != null && forkButton(context, only ? only.key : progress.scope, which.id, only),
  ];
  return [which.id, body];
}

export function describeSubtask({ board, select }, scope) {
  const subtask = board.subtasks.get(scope);
  if (!subtask) return nothing();
  const body = [
    standing(subtask),
    h("p.words", null, subtask.task),
    part(subtask.state === "done" ? t("Result") : t("Note"), block(subtask.detail)),
    part(t("Activity"), callList(callsUnder(board, scope), select)),
  ];
  return [t("Subtask"), body];
}
