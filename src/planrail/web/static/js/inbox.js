import { fill, h, memo } from "./dom.js";
import { ago, joined } from "./format.js";
import { t } from "./i18n.js";
import { icon } from "./icons.js";
import { overview } from "./overview.js";
import { questionCard } from "./questions.js";
import { runLink } from "./navigation.js";

function entryNode(entry) {
  const link = h("a.line", { href: runLink(entry.run) }, entry.task);
  const heading = h("header", null, link, h("small", null, joined(entry.agent, ago(entry.asked))));
  return h("article.inbox-entry", null, heading, questionCard(entry.run, entry.question, { driver: entry.driver }));
}

export function inboxPage(signal) {
  const keep = memo();
  const list = h("div.stack");
  const empty = h("div.empty", null, icon("inbox"), t("Nothing is waiting for you."));
  function draw() {
    // Oldest first, so that a new question never pushes another's buttons under the pointer.
    const entries = overview.questions
      .toSorted((a, b) => a.asked - b.asked)
      .map((entry) =>
        keep(`${entry.run} ${entry.question.id}`, [entry.asked, entry.question.data.error], () => entryNode(entry)),
      );
    fill(list, entries.length ? entries : overview.asked && empty);
  }
  addEventListener("overview", draw, { signal });
  draw();
  const about = h("p.muted", null, t("Questions from every run in the journal."));
  return {
    node: h(
      "div.page",
      null,
      h("div.column", null, h("header.page-head", null, h("h1", null, t("Inbox")), about), list),
    ),
  };
}
