// The table of what will change: a row for each write. The server has put those that need attention first.

import { fill, h } from "./dom.js";
import { asText, joined, number, unmasked } from "./format.js";
import { t } from "./i18n.js";
import { icon } from "./icons.js";
import { originMeaning, originTag, withReferences } from "./sources.js";
import { firstOf } from "./text.js";

const ROWS_PER_PAGE = 12;
const MOST_ROWS_PER_PAGE = 100;
const VALUES_AT_FIRST = 30;
const DOUBTS_NAMED = 5;
const NAMED_CHARS = 60;
const PROSE_CHARS = 80; // A longer text is also folded after each escaped line break, so that a letter stays readable.

export const warning = (text, style = "") =>
  h(`p.callout${style}`, null, icon("warning"), h("span.words", null, unmasked(text)));

const UNSEEN = /(?! )[\p{C}\p{Z}]/gu;
const escaped = (text) => text.replace(UNSEEN, (sign) => `\\u${sign.codePointAt(0).toString(16).padStart(4, "0")}`);

/** A value with nothing hidden in it: bare if it is plain, and otherwise quoted and escaped, as in the terminal. */
function shown(value) {
  if (typeof value !== "string") return escaped(asText(value));
  if (!/^$|^[ "]| $| {2}/.test(value) && value.search(UNSEEN) < 0) return value;
  const text = escaped(JSON.stringify(value));
  return value.length > PROSE_CHARS ? text.replace(/\\./g, (code) => (code === "\\n" ? `${code}\n` : code)) : text;
}

export const isUndo = (row) => row.tool.startsWith("undo:");
const repeatOf = (row) => t("Row {number} repeats row {first}.", { number: row.number, first: row.same_as });

/** `holder` says which result holds the record that the value names. */
function valueLine(row, cell, holder, select) {
  const { sources = [], doubt, change } = cell;
  const source = sources.find(({ origin }) => origin === (doubt ?? "tool")) ?? sources[0];
  // The source is that of the value which was written, and would make an undo seem to write it again.
  const origin = cell.is_default ? "default" : !isUndo(row) && source?.origin;
  const text = shown(change ? change.after : cell.value);
  // Only its function knows what an undo will set, so it gets no arrow.
  const hasArrow = change && !isUndo(row);
  const parts = [
    h("code.name", null, unmasked(change?.field ?? cell.name)),
    hasArrow && [h("del", null, shown(change.before)), h("span.muted", { role: "img", "aria-label": t("becomes") }, "→")],
    h("span.value", null, row.step ? withReferences(text) : text),
    change && !hasArrow && h("small", null, t("last seen before: {value}", { value: shown(change.before) })),
    origin && !(holder && origin === "tool") && originTag(origin),
    holder && h("span.tag", null, holder),
    cell.quote && h("small", null, unmasked(cell.quote)),
  ];
  if (!source || !select) return h("div.argument", { "data-doubt": doubt, title: source?.quote }, parts);
  const props = { type: "button", "data-doubt": doubt, "data-id": `write ${row.number} ${cell.name}` };
  return h("button.argument", { ...props, onclick: () => select({ sources }) }, parts);
}

function holderOf(target) {
  const field = target.held_as && t("as {field}", { field: target.held_as });
  return unmasked(joined(target.tool, field, target.is_from_earlier_turn && t("in an earlier turn")));
}

function recordLines({ target, fields, is_rival }) {
  const doubts = [
    is_rival && t("could be this"),
    target.held_as != null && t("may mean something else"),
    target.untrusted && t("from an outsider"),
  ].filter(Boolean);
  const field = ([name, text]) => h("span", null, h("small", null, name), " ", text);
  return h(
    "div.record",
    null,
    doubts.map((doubt) => h("span.tag.write", null, doubt)),
    Object.entries(fields).map(field),
    is_rival && h("small", null, holderOf(target)),
  );
}

function undoMark({ can_undo }) {
  if (can_undo == null) return h("small", null, "—");
  return can_undo ? h("span.tag.added", null, t("can be undone")) : h("span.tag.write", null, t("cannot be undone"));
}

/** Which call is meant, where its row is not shown. */
export const callHeading = (row) =>
  h(
    "div.call-heading",
    null,
    h("code", null, unmasked(row.tool)),
    row.can_undo != null && undoMark(row),
    row.records.map(recordLines),
  );

/** A row's arguments: those that only name a record, and the others. */
function valuesOf(row) {
  const parameters = new Set(row.records.map(({ target }) => target.parameter));
  const namesRecord = (cell) => parameters.has(cell.name) && !cell.change;
  return { named: row.values.filter(namesRecord), changes: row.values.filter((cell) => !namesRecord(cell)) };
}

const hasOnlyRecords = (row) => row.values.length > 0 && !valuesOf(row).changes.length;

function rowNode(row, columns, select) {
  const records = Map.groupBy(row.records, (record) => record.target.parameter);
  function line(cell) {
    const own = records.get(cell.name) ?? [];
    const sole = own.find((record) => !record.is_rival);
    return [valueLine(row, cell, sole && holderOf(sole.target), select), own.map(recordLines)];
  }
  const lines = (cells) => {
    const ordered = cells.length > VALUES_AT_FIRST ? cells.toSorted((a, b) => !!b.doubt - !!a.doubt) : cells;
    return firstOf(ordered, VALUES_AT_FIRST, (cell) => h("div", null, line(cell)));
  };
  const { named, changes } = valuesOf(row);
  // An undo has the arguments of its write, which must not read as what it sets.
  const isTakenBack = isUndo(row) && changes.length > 0;
  const where = row.routine || row.step || (row.line && t("line {line}", { line: row.line }));
  const isGrave = row.same_as || row.values.some(({ doubt }) => doubt && doubt !== "assumed");
  return h(
    "tr",
    { "data-attention": row.needs_attention && (isGrave ? "grave" : "mild") },
    h("td.number", null, row.number),
    h(
      "th.tool",
      { scope: "row" },
      h("code", null, unmasked(row.tool)),
      where && h("small", null, where),
      row.same_as && h("span.tag.bad", null, t("repeats row {first}", { first: row.same_as })),
    ),
    columns.record && h("td.records", null, lines(named)),
    columns.change &&
      h(
        "td.change",
        null,
        isTakenBack ? h("div.taken-back", null, t("Takes back the write that had:"), lines(changes)) : lines(changes),
        !row.values.length && h("small", null, t("No arguments")),
      ),
    columns.undo && h("td.undo", null, undoMark(row)),
  );
}

function some(items, separator) {
  const rest = items.length - DOUBTS_NAMED;
  return (
    items.slice(0, DOUBTS_NAMED).join(separator) + (rest > 0 ? t(" and {count} more", { count: number(rest) }) : "")
  );
}

/** One warning for each kind of doubt, naming the first values and counting the rest. */
export function warningsOf(rows) {
  const named = (row, { name, value }) => {
    const text = `${name} = ${shown(value).slice(0, NAMED_CHARS)}`;
    return rows.length > 1 ? t("{value} (row {number})", { value: text, number: row.number }) : text;
  };
  const warnings = ["untraced", "untrusted", "assumed"].map((origin) => {
    const values = rows.flatMap((row) =>
      row.values.filter((cell) => cell.doubt === origin).map((cell) => named(row, cell)),
    );
    return (
      values.length > 0 &&
      warning(`${some(values, ", ")}\n${originMeaning(origin)}`, origin === "assumed" ? "" : ".bad")
    );
  });
  const repeats = rows.filter((row) => row.same_as).map(repeatOf);
  const final = rows
    .filter((row) => row.stands_out)
    .map((row) => t("{value} (row {number})", { value: row.tool, number: row.number }));
  return [
    ...warnings,
    repeats.length > 0 && warning(some(repeats, " "), ".bad"),
    final.length > 0 && warning(t("{writes} cannot be undone.", { writes: some(final, ", ") })),
  ].filter(Boolean);
}

function searchText(row) {
  const values = row.values.map(({ value, change }) => (change ? [change.before, change.after] : [value]).map(asText));
  return [row.tool, ...values.flat(), ...row.records.flatMap(({ fields }) => Object.values(fields))].join(" ").toLowerCase();
}

/** The values that all these rows leave in place. */
function sharedValues(rows) {
  const text = ({ name, value, change }) => `${change?.field ?? name} = ${shown(change ? change.after : value)}`;
  const texts = (row) => (isUndo(row) ? [] : row.values.map(text));
  let shared = texts(rows[0]);
  for (const row of rows) {
    const own = new Set(texts(row));
    shared = shared.filter((text) => own.has(text));
  }
  return shared.filter((text) => text.length <= NAMED_CHARS);
}

function sharedNote(rows) {
  const shared = rows.length > 1 ? sharedValues(rows) : [];
  return shared.length > 0 && h("small", null, t("all with {values}", { values: unmasked(some(shared, ", ")) }));
}

/** How many writes each tool makes, so that one deletion among thousands of other writes is seen. */
function totals(rows) {
  const total = ([tool, own]) =>
    h(
      "li",
      null,
      h("code", null, `${number(own.length)} × ${unmasked(tool)}`),
      sharedNote(own),
      own[0].can_undo != null && undoMark(own[0]),
    );
  return h("ul.totals", null, [...Map.groupBy(rows, (row) => row.tool)].map(total));
}

/** A long list in pages. Its controls stand above the rows, so they stay where they are as the pages turn. */
function pager(rows, pageSize, show) {
  let found = rows;
  let first = 0;
  let texts;
  const range = h("small", { role: "status" });
  const turner = (label, sign, step) =>
    h("button.square", { type: "button", "aria-label": label, title: label, onclick: () => turn(first + step) }, sign);
  const back = turner(t("Earlier rows"), "‹", -pageSize);
  const on = turner(t("Later rows"), "›", pageSize);
  function turn(to) {
    if (to < 0 || (to > 0 && to >= found.length)) return;
    first = to;
    const page = found.slice(first, first + pageSize);
    const counts = { from: number(first + 1), to: number(first + page.length), count: number(found.length) };
    fill(range, page.length ? t("{from}–{to} of {count}", counts) : t("No write matches."));
    back.setAttribute("aria-disabled", first === 0);
    on.setAttribute("aria-disabled", first + pageSize >= found.length);
    show(page);
  }
  function search({ target }) {
    texts ??= rows.map(searchText);
    const words = target.value.toLowerCase().split(/\s+/);
    const isRow = (row, word) => word === String(row.number);
    found = rows.filter((row, at) => words.every((word) => texts[at].includes(word) || isRow(row, word)));
    turn(0);
  }
  const label = t("Find a write");
  turn(0);
  return h(
    "div.pager",
    null,
    h("input", { type: "search", placeholder: label, "aria-label": label, oninput: search }),
    range,
    back,
    on,
  );
}

/** `select` is given where a value's source can be opened. `isPast` says that the writes have been made. */
export function writeTable(rows, { select, isPast = rows.some(isUndo) } = {}) {
  const columns = {
    record: rows.some((row) => row.records.length),
    change: !rows.every(hasOnlyRecords), // Left empty, it would read as if nothing changed.
    undo: rows.some((row) => row.can_undo != null),
  };
  const hasChanges = rows.some((row) => isUndo(row) || row.values.some((cell) => cell.change));
  const isReordered = rows.some((row, at) => row.number !== at + 1);
  const head = h(
    "tr",
    null,
    h("th.number", null, "#"),
    h("th.tool", null, t("Call")),
    columns.record && h("th.records", null, t("Record")),
    columns.change && h("th.change", null, hasChanges ? t("Change") : t("Arguments")),
    columns.undo && h("th.undo", null, t("Reversible")),
  );
  const body = h("tbody");
  const rest = h("small.rest");
  function show(page) {
    fill(
      body,
      page.map((row) => rowNode(row, columns, select)),
    );
    const count = rows.length - page.length;
    fill(rest, count > 0 && t("The list has {count} more, which one answer covers too.", { count: number(count) }));
  }
  const doubtful = rows.filter((row) => row.needs_attention).length;
  const pageSize = Math.min(Math.max(doubtful, ROWS_PER_PAGE), MOST_ROWS_PER_PAGE);
  const isPaged = rows.length > pageSize;
  if (!isPaged) show(rows);
  return h(
    "div.write-table",
    { "data-single": rows.length === 1 },
    isPaged && h("header", null, totals(rows), pager(rows, pageSize, show)),
    columns.record && isPast && h("small.past", null, t("The records are as last seen before the writes.")),
    isReordered && h("small.order", null, t("Rows that need attention come first. The writes run in the order of their numbers.")),
    h("table", { "aria-label": t("What will change") }, h("thead", null, head), body),
    rest,
  );
}
