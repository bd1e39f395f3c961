// One version of a plan as boxes and edges.

import { arrowKeys, fill, h, memo, svg } from "./dom.js";
import { argumentList, joined, stateName, tokens, took } from "./format.js";
import { t } from "./i18n.js";
import { stateIcon } from "./icons.js";
import { layOut } from "./layout.js";
import { withReferences } from "./sources.js";

const HEIGHT = 76;
const WIDTHS = { rightwards: [216, 200, 184, 168, 152], downwards: [216, 184, 152, 128, 112, 94] };
const READABLE_WIDTH = 152; // For a graph that has to scroll anyway.
const MARGIN = 42;

function stepAction(step) {
  if (step.tool) return step.tool;
  if (step.expr) return `= ${step.expr}`;
  if (step.ask) return t("ask you");
  return step.strategy ?? t("model");
}

/** The first drawing that fits the width, trying rightwards and then downwards with ever narrower boxes. */
function bestLayout(steps, room) {
  const drawings = [];
  for (const down of [false, true]) {
    for (const width of down ? WIDTHS.downwards : WIDTHS.rightwards) {
      const drawing = { ...layOut(steps, { width, height: HEIGHT, down }), width };
      if (drawing.size[0] <= room) return drawing;
      if (width === READABLE_WIDTH) drawings.push(drawing);
    }
  }
  return drawings.reduce((best, drawing) => (drawing.size[0] < best.size[0] ? drawing : best));
}

function boxContent(step, progress, diff, tally) {
  const state = progress?.state ?? "waiting";
  const change = ["added", "changed"].find((kind) => diff[kind]?.includes(step.id));
  const tag = change && h(`span.tag.${change}`, null, change === "added" ? t("new") : t("changed"));
  const intent = step.description || step.ask || argumentList(step.args);
  const detail = (progress?.unexpected || progress?.detail)?.slice(0, 200);
  const outcome = detail && (state === "done" ? `→ ${detail}` : detail);
  return [
    h(
      "span.title",
      null,
      stateIcon(state),
      h("b.line", null, step.id),
      tag,
      h("small.line", null, joined(took(progress), tokens(progress?.tokens))),
    ),
    h("span.unseen", null, stateName(state)),
    h("code.line", null, tally && `${tally} `, withReferences(stepAction(step))),
    h("small.line", null, outcome || (intent && withReferences(intent)) || stateName(state)),
  ];
}

/** `name` tells its boxes from those of other plans and versions. */
export function graph(version, room, name, onSelect) {
  const keep = memo();
  const { size, corners, edges, width } = bestLayout(version.steps, room - MARGIN);
  const steps = new Map(version.steps.map((step) => [step.id, step]));
  const lines = edges.map((edge) => {
    const orderOnly = !steps.get(edge.to).uses.includes(edge.from);
    return { ...edge, node: svg("path.edge", { d: edge.path, "data-order": orderOnly, "marker-end": "url(#arrow)" }) };
  });
  const trace = (id) => () =>
    lines.forEach(({ from, to, node }) => node.classList.toggle("traced", from === id || to === id));
  const boxes = version.steps.map((step) => {
    const [left, top] = corners.get(step.id);
    const style = { left: `${left}px`, top: `${top}px`, width: `${width}px`, height: `${HEIGHT}px` };
    const tracing = { onmouseenter: trace(step.id), onfocus: trace(step.id), onmouseleave: trace(), onblur: trace() };
    return h("button.step", {
      style,
      "data-id": `step ${name} ${step.id}`,
      onclick: () => onSelect(step.id),
      ...tracing,
    });
  });
  const marker = {
    id: "arrow",
    viewBox: "0 0 8 8",
    refX: 7,
    refY: 4,
    markerWidth: 8,
    markerHeight: 8,
    markerUnits: "userSpaceOnUse",
    orient: "auto",
  };
  const arrow = svg("marker", marker, svg("path", { d: "M1 .5 7.5 4 1 7.5Z" }));
  const picture = svg(
    "svg",
    { width: size[0], height: size[1], "aria-hidden": "true" },
    arrow,
    lines.map((line) => line.node),
  );
  const canvas = h("div.canvas", { style: { width: `${size[0]}px`, height: `${size[1]}px` } }, picture, boxes);

  function draw(progressOf, tallyOf) {
    version.steps.forEach((step, index) => {
      const progress = progressOf(step.id);
      boxes[index].dataset.state = progress?.state ?? "waiting";
      const tally = step.for_each != null && tallyOf(progress);
      fill(
        boxes[index],
        keep(step.id, [progress, tally], () => boxContent(step, progress, version.diff, tally)),
      );
    });
    for (const { to, node } of lines) node.dataset.state = progressOf(to)?.state ?? "waiting";
  }
  return { node: h("div.graph", { onkeydown: arrowKeys("button") }, canvas), draw };
}
