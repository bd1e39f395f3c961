// Where values came from.

import { h } from "./dom.js";
import { asText, unmasked } from "./format.js";
import { t } from "./i18n.js";

const ORIGINS = {
  user: [t("your words"), t("It comes from what you wrote.")],
  instructions: [t("instructions"), t("It comes from the agent's instructions.")],
  tool: [t("tool result"), t("It comes from a tool's result.")],
  default: [t("default"), t("It is a default or a choice that the tool itself offers.")],
  derived: [t("derived"), t("It was worked out from known values.")],
  code: [t("program"), t("The program set it, not the model.")],
  free: [t("free choice"), t("This value may be chosen freely, so it needs no source.")],
  assumed: [t("assumed"), t("The model assumed it. Nothing that you or a tool said backs it.")],
  untraced: [t("no source"), t("It appears in nothing that you or a tool said. Check it before you rely on it.")],
};

const originName = (origin) => ORIGINS[origin]?.[0] ?? origin;
export const originMeaning = (origin) => ORIGINS[origin]?.[1] ?? "";
export const isDoubtful = (source) => source.origin === "assumed" || source.origin === "untraced";
export const originTag = (origin) => h("span.tag", { "data-origin": origin }, originName(origin));

/** A plan's text with each `{{reference}}` set apart by style rather than by braces. */
export const withReferences = (text) =>
  text.split(/\{\{\s*([\w-][^{}]*?)\s*\}\}/).map((piece, at) => (at % 2 ? h("var", null, piece) : piece));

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
  const rows = leaves(args).map(([path, value]) => {
    const all = byPath.get(path) ?? [];
    const source = all.find(isDoubtful) ?? all.find(({ origin }) => origin === "tool") ?? all[0];
    const cells = [
      h("code.name", null, path),
      h("span.value", null, unmasked(asText(value))),
      source && originTag(source.origin),
    ];
    if (!source || !select)
      return h("div.argument", null, cells, source?.quote && h("small.line", { title: source.quote }, source.quote));
    return h(
      "button.argument",
      { type: "button", "data-id": `argument ${path}`, onclick: () => select({ sources: all }) },
      cells,
    );
  });
  return h("div.arguments", null, rows.length ? rows : h("div.argument.muted", null, t("No arguments")));
}

export function figure(source, children, select, index) {
  const props = { "data-origin": source.origin, "data-id": `figure ${index}`, title: originName(source.origin) };
  return h("button.figure", { ...props, onclick: () => select({ sources: [source] }) }, children);
}

/** `text` with the evidence for a source marked: the value itself where it stands alone, else the quoted words. */
export function highlighted(text, source) {
  const escape = (words) => words.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
  const [value, quote] = [asText(source.value), (source.quote ?? "").replace(/^…|…$/g, "")];
  const patterns = [value && `(?<![\\d.])${escape(value)}(?:\\.0+)?(?!\\.?\\d)`, quote && escape(quote)].filter(
    Boolean,
  );
  const found = patterns.map((pattern) => text.match(new RegExp(pattern, "i"))).find(Boolean);
  if (!found) return text;
  return [text.slice(0, found.index), h("mark", null, found[0]), text.slice(found.index + found[0].length)];
}
