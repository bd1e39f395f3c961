// One turn of a conversation. The open one is followed live, with its plan and activity; the others show what was said.

import { activity } from "./activity.js";
import { aftermath } from "./aftermath.js";
import { answerCard, draftCard, findingList } from "./answer.js";
import { cardList } from "./answering.js";
import { get, pagePath } from "./api.js";
import { followBoard } from "./board.js";
import { creditList, speakerOf } from "./credits.js";
import { arrowKeys, fill, h, memo } from "./dom.js";
import { moment, runState, stateName } from "./format.js";
import { runHeader, statePill } from "./header.js";
import { t } from "./i18n.js";
import { icon } from "./icons.js";
import { inspector } from "./inspector.js";
import { go, place, runLink } from "./navigation.js";
import { explain, explainRun } from "./notices.js";
import { refresh } from "./overview.js";
import { hasPlan, planPanel } from "./plan.js";
import { driverNote, questionCard } from "./questions.js";
import { isOver } from "./sending.js";
import { block } from "./text.js";
import { timeline } from "./timeline.js";

const TABS = { plan: t("Plan"), timeline: t("Timeline"), activity: t("Activity") };

const callout = (name, text, style = "") => h(`div.callout${style}`, null, icon(name), h("span.words", null, text));

function standing(run, questions) {
  const stuck = run.resumed_in_vain && !run.is_undo && ` ${t("Resuming changed nothing. Fork it, or go on in a new turn.")}`;
  if (run.error) return callout("warning", run.error + (stuck || ""), run.status === "failed" ? ".bad" : "");
  const idle = ["queued", "interrupted"].includes(run.status) && !questions.length;
  return idle && run.driver !== "here" && callout("info", driverNote(run.driver), ".plain");
}

/** `onParts` hears what the turn has said whenever that is loaded. */
export function closedTurn(id, onParts) {
  const node = h("article.turn.stack");
  let loaded;
  function show(parts) {
    const { run, questions, answer, credits, findings } = parts;
    const select = (selection) => {
      go(runLink(id));
      go(runLink(id), { selection, depth: 1 });
    };
    const open = h("a", { href: runLink(id) }, questions.length ? t("Answer its question") : t("Plan and activity"));
    fill(
      node,
      h("header.bar", null, statePill(runState(run.status)), h("small", null, moment(run.created)), open),
      block(run.task, "h2.words"),
      creditList(credits),
      standing(run, questions),
      answer && answerCard(answer, select, speakerOf(credits)),
      aftermath(parts),
      findingList(findings),
    );
    onParts(parts);
  }
  /** Loads it again when `version` has changed. */
  function draw(version) {
    if (version === loaded) return node;
    loaded = version;
    get(pagePath(id, "/turn")).then(show, (error) => {
      if (error.status !== 404) loaded = undefined;
      fill(node, h("p.muted", null, error.status === 404 ? t("This turn was deleted.") : explain(error)));
    });
    return node;
  }
  return { draw };
}

export function openTurn(id, signal, onParts) {
  const keep = memo();
  const node = h("article.turn.open.stack");
  const board = followBoard(id, signal, {
    onChange: drawSoon,
    onRefused: (error) => fill(node, h("div.empty", null, icon("warning"), explainRun(error))),
  });
  const details = inspector(id, board, node);
  const { select } = details;
  const header = runHeader(id);
  const drafting = draftCard();
  const cards = cardList();
  const panels = {
    plan: planPanel(board, select, signal),
    timeline: timeline(board, select, signal),
    activity: activity(board, select),
  };
  const choose = (tab) => () => go(location.hash, { ...place(), tab }, { replace: true });
  const tabs = Object.entries(TABS).map(([name, label]) =>
    h("button", { role: "tab", id: `tab-${name}`, name, onclick: choose(name) }, label),
  );
  const tabList = h("div.tabs", { role: "tablist", onkeydown: arrowKeys("button", { activate: true }) }, tabs);
  const panel = h("div", { role: "tabpanel" });
  const work = h("section.card.work", null, tabList, panel);
  const spoken = h("div.unseen", { role: "status" });

  let frame, shownStatus, shownTab, wasSelecting;
  function drawSoon() {
    frame ??= requestAnimationFrame(() => ((frame = null), draw()));
  }

  function drawWork() {
    const { tab, selection } = place();
    // A tab that was chosen while the details were open outlasts the step back that closes them.
    if (wasSelecting && !selection && tab !== shownTab) history.replaceState(JSON.stringify({ tab: shownTab }), "");
    wasSelecting = !!selection;
    shownTab = place().tab;
    const shown = shownTab ?? (hasPlan(board) ? "plan" : "activity");
    for (const button of tabs) {
      button.setAttribute("aria-selected", button.name === shown);
      button.tabIndex = button.name === shown ? 0 : -1;
    }
    panel.setAttribute("aria-labelledby", `tab-${shown}`);
    fill(panel, panels[shown].node);
    panels[shown].draw();
  }

  function drawQuestions(run, questions) {
    const entry = (question) => ({
      run: id,
      question,
      make: () => questionCard(id, question, { driver: run.driver, select }),
    });
    return cards.draw(questions.map(entry), { isHeld: run.status === "running", isOver: isOver(run) });
  }

  function draw() {
    if (!board.parts.size || signal.aborted) return;
    const parts = Object.fromEntries(board.parts);
    const { run, questions, answer, draft, changes, credits, findings } = parts;
    const speaker = speakerOf(credits);
    if (shownStatus && shownStatus !== run.status) refresh(); // So that the sidebar says the same.
    shownStatus = run.status;
    header.draw(run, questions);
    fill(
      node,
      header.node,
      keep("credits", [credits], () => creditList(credits)),
      keep("standing", [run.status, run.error, run.resumed_in_vain, questions.length], () => standing(run, questions)),
      drawQuestions(run, questions),
      answer
        ? keep("answer", [answer, speaker], () => answerCard(answer, select, speaker))
        : draft && keep("draft", [draft, speaker], () => drafting.draw(draft, speaker)),
      keep("changes", [changes, credits, run.driver], () => aftermath(parts, signal)),
      keep("findings", [findings], () => findingList(findings)),
      work,
      fill(
        spoken,
        keep("spoken", [run.status], () => h("span", null, stateName(run.status))),
      ),
    );
    drawWork();
    details.draw();
    onParts(parts);
  }

  const shortcuts = { 1: choose("plan"), 2: choose("timeline"), 3: choose("activity"), Escape: details.close };
  return { id, node, details: details.node, draw, shortcuts };
}
