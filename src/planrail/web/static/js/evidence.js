// What the inspector says about the source of a value.

import { callRow } from "./activity.js";
import { pagePath, post } from "./api.js";
import { within } from "./board.js";
import { findStep, stepList } from "./details.js";
import { fill, h } from "./dom.js";
import { argumentList, asText } from "./format.js";
import { t } from "./i18n.js";
import { go, runLink } from "./navigation.js";
import { explain } from "./notices.js";
import { isDoubtful, originMeaning, originTag, withReferences } from "./sources.js";
import { block, firstOf, part } from "./text.js";

const PLACES_SHOWN = 5;
const UNSOURCED = ["default", "code", "free", "assumed", "untraced"];

/** For a figure that a step computed: the formula, and the steps whose results it used. */
function computation(context, source) {
  const owner = [...context.board.steps.values()].findLast((row) => within(source.key ?? "", row.scope));
  const step = owner && findStep(context.board, owner);
  if (!step?.expr || context.board.calls.has(source.key)) return null;
  return [
    h("p.muted", null, t("A step of the plan computed it.")),
    part(t("Derivation"), block([`${step.id} = `, withReferences(step.expr)])),
    part(t("Uses"), stepList(context, owner, step.uses)),
  ];
}

function placeNode({ board, select }, place) {
  const [before, value, after] = place.excerpt;
  const marked = [before, value && h("mark", null, value), after];
  const call = !place.run && board.calls.get(place.key);
  const said = place.origin === "instructions" ? t("Instructions") : place.key ? t("Your answer") : t("Your task");
  const open = () => go(runLink(place.run), { selection: place.key ? { call: place.key } : null, depth: 1 });
  return h(
    "section.place-found",
    null,
    call
      ? h("div.rows", null, callRow(call, select))
      : place.tool
        ? h("code.line", null, `${place.tool}(${argumentList(place.args)})`)
        : h("h3.label", null, said),
    place.path && h("code.muted.words", null, place.path),
    block(marked, place.tool ? "pre" : "blockquote.words"),
    place.run && h("button.link", { onclick: open }, t("Open that earlier turn")),
  );
}

/** Every place where the value stands. Which of them the model read it from is a guess, and is worded as one. */
function places(context, source, { call, args }) {
  const node = h("div.stack");
  function draw({ places }) {
    const count = places.length;
    const several = t("It appears in {count} places, and could come from any of them. The likeliest is first.", {
      count,
    });
    const words = source.origin !== "derived" && h("p.muted", null, count > 1 ? several : originMeaning(source.origin));
    const quote = !places.some((place) => place.excerpt[1]) && source.origin !== "derived" && source.quote;
    fill(
      node,
      words,
      part(t("Evidence"), block(quote, "p.words")),
      firstOf(places, PLACES_SHOWN, (place) => placeNode(context, place)),
    );
    for (const mark of node.querySelectorAll("mark")) mark.parentNode.scrollTop = mark.offsetTop - 80;
  }
  post(pagePath(context.runId, "/places"), { source, call, args }).then(draw, (error) =>
    fill(node, h("p.problem", null, explain(error))),
  );
  return node;
}

export function describeSource(context, source, selection) {
  const meaning = h(isDoubtful(source) ? "p.callout" : "p.muted", null, originMeaning(source.origin));
  const derived = source.origin === "derived";
  const quote = part(derived ? t("Derivation") : t("Evidence"), block(source.quote, "p.words"));
  return [
    h(
      "div.traced-value",
      null,
      source.parameter && h("code.muted", null, source.parameter),
      h("b.words", null, asText(source.value)),
      originTag(source.origin),
    ),
    computation(context, source) ??
      (UNSOURCED.includes(source.origin)
        ? [meaning, quote]
        : [(derived || isDoubtful(source)) && meaning, derived && quote, places(context, source, selection)]),
  ];
}
