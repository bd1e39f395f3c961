// A program's source, with each call at the line that made it, and what it printed.

import { callName, callRow } from "./activity.js";
import { within } from "./board.js";
import { h } from "./dom.js";
import { joined, stateName, took, unmasked } from "./format.js";
import { t } from "./i18n.js";
import { stateIcon } from "./icons.js";
import { block, firstOf, part } from "./text.js";

const CALLS_PER_LINE = 5;

/** Numbered lines. `beside` gives what stands under a line, and `marked` the lines that stand out. */
export function listing(source, beside, marked = []) {
  const line = (text, at) => [
    h(
      "div.source-line",
      { "data-marked": marked.includes(at + 1) },
      h("small", { "aria-hidden": "true" }, at + 1),
      h("code.words", null, unmasked(text)),
    ),
    beside?.(at + 1),
  ];
  return h(
    "div.listing",
    null,
    source
      .trimEnd()
      .split(/\r\n?|\n/)
      .map(line),
  );
}

export const callsOf = (board, program) =>
  [...board.calls.values()].filter((call) => call !== program && within(call.key, program.key));

export const failedFirst = (calls) => calls.toSorted((a, b) => !!b.error - !!a.error);

/** The line at which a program made the effect with this key. Its approvals have none, which is 0. */
export const lineOf = (program, key) => Number(key.slice(program.key.length).match(/\/line:(\d+)#/)?.[1] ?? 0);

export function programBody(program, calls, select) {
  const byLine = Map.groupBy(calls, (call) => lineOf(program, call.key));
  const beside = (line) => {
    const made = byLine.get(line) ?? [];
    const rows = firstOf(made.length > CALLS_PER_LINE ? failedFirst(made) : made, CALLS_PER_LINE, (call) =>
      callRow(call, select),
    );
    return made.length > 0 && h("div.rows", null, rows);
  };
  const where = program.line ? t("Error at line {line}", { line: program.line }) : t("Error");
  return [
    listing(program.source, beside, [program.line]),
    beside(0),
    part(t("Printed"), block(program.printed)),
    part(where, block(program.error, "pre.problem")),
  ];
}

export function programSection(program, calls, select) {
  const title = h("h3.line", null, callName(program));
  const about = joined(program.state !== "done" && stateName(program.state), took(program));
  return h(
    "section.part.program",
    null,
    h("header", null, stateIcon(program.state), title, h("small", null, about)),
    h("div.stack", null, programBody(program, calls, select)),
  );
}
