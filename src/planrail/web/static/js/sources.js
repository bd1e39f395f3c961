// Where values came from.

import { h } from "./dom.js";
import { asText, unmasked } from "./format.js";
import { t } from "./i18n.js";

const ORIGINS = {
  user: [t("your words"), t("It appears in what you wrote.")],
  instructions: [t("instructions"), t("It appears in the agent's instructions.")],
  tool: [t("tool result"), t("It appears in a tool's result.")],
  default: [t("default"), t("It is a default or a choice that the tool itself offers.")],
  derived: [t("derived"), t("It appears nowhere as it is. This calculation fits, which may be by chance.")],
  code: [t("program"), t("The program set it, not the model.")],
  free: [t("free choice"), t("This value may be chosen freely, so it needs no source.")],
  assumed: [t("assumed"), t("The model assumed it. Nothing that you or a tool said backs it.")],
  untrusted: [t("from an outsider"), t("It appears only in text from outsiders, such as a web page or incoming mail.")],
  untraced: [t("no source"), t("It appears in nothing that you or a tool said. Check it before you rely on it.")],
};

const originName = (origin) => ORIGINS[origin]?.[0] ?? origin;
export const originMeaning = (origin) => ORIGINS[origin]?.[1] ?? "";
export const isDoubtful = (source) => ["assumed", "untraced", "untrusted"].includes(source.origin);
export const isComputed = ({ key }) => Boolean(key?.includes("record:computed#"));
export const originTag = (origin) => h("span.tag", { "data-origin": origin }, originName(origin));

/** A plan's text with each `{{reference}}` set apart by style rather than by braces. */
export const withReferences = (text) =>
  text.split(/\{\{\s*([^\s{}"'][^{}]*?)\s*\}\}/).map((piece, at) => (at % 2 ? h("var", null, piece) : piece));

/** Each scalar of the arguments with its path, written as `Source.parameter` writes it. */
function leaves(value, path = "") {
  const inner = value && typeof value === "object" && !JSON.isRawJSON?.(value) ? Object.entries(value) : [];
  if (!inner.length) return path ? [[path, value]] : [];
  return inner.flatMap(([name, item]) =>
    leaves(item, Array.isArray(value) ? `${path}[${name}]` : path ? `${path}.${name}` : name),
  );
}

export function argumentTable(args, sources, select) {
  const byPath = Map.groupBy(sources ?? [], (source) => source.parameter); // An expression has one for each number.
  const call = asText(args).slice(0, 300); // Tells its rows from those of the other writes in a list.
  const rows = leaves(args).map(([path, value]) => {
    const all = byPath.get(path) ?? [];
    const source = all.find(isDoubtful) ?? all.find(({ origin }) => origin === "tool") ?? all[0];
    const cells = [
      h("code.name", null, path),
      h("span.value", null, unmasked(asText(value))),
      source && originTag(source.origin),
    ];
    const doubt = { "data-doubt": source && isDoubtful(source) && source.origin };
    if (!source || !select)
      return h("div.argument", doubt, cells, source?.quote && h("small.line", { title: source.quote }, source.quote));
    const onclick = () => select({ sources: all });
    return h("button.argument", { type: "button", "data-id": `argument ${path} ${call}`, onclick, ...doubt }, cells);
  });
  return h("div.arguments", null, rows.length ? rows : h("div.argument.muted", null, t("No arguments")));
}

export function figure(source, children, select, index) {
  const hasSeveral = source.places?.length > 1;
  const title = hasSeveral ? t("several possible sources") : originName(source.origin);
  const onlyFits = source.origin === "derived" && !isComputed(source);
  const props = {
    "data-unsure": hasSeveral || onlyFits,
    "data-origin": source.origin,
    "data-id": `figure ${index}`,
    title,
  };
  return h("button.figure", { ...props, onclick: () => select({ sources: [source] }) }, children);
}
