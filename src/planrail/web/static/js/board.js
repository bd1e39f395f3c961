// The page's copy of one run. The server folds the events and sends the rows that changed. Every connection starts
// with all of them, so a break loses nothing.

import { follow, pagePath } from "./api.js";

const TABLES = ["parts", "plans", "steps", "subtasks", "calls"];

function applyChanges(board, changes) {
  for (const name of TABLES) {
    const [table, rows] = [board[name], changes[name] ?? {}];
    const gone = changes.whole ? [...table.keys()].filter((key) => !Object.hasOwn(rows, key)) : [];
    for (const [key, row] of [...Object.entries(rows), ...gone.map((key) => [key, null])]) {
      // An equal row keeps its identity, so that what was drawn from it stays, with any half-typed answer.
      if (changes.whole && JSON.stringify(row) === JSON.stringify(table.get(key))) continue;
      if (row === null) table.delete(key);
      else table.set(key, row);
      board.revision[name]++;
    }
  }
}

/** Keep a board up to date while the tab is visible; a hidden one gives its connection back to the browser. */
export function followBoard(runId, signal, { onChange, onRefused }) {
  const board = { revision: {} };
  for (const name of TABLES) [board[name], board.revision[name]] = [new Map(), 0];
  let connection;
  function connect() {
    connection?.abort();
    if (document.hidden && board.parts.size) return;
    connection = new AbortController();
    const onMessage = (changes) => {
      applyChanges(board, changes);
      onChange();
    };
    follow(pagePath(runId, "/board"), AbortSignal.any([signal, connection.signal]), onMessage).catch(onRefused);
  }
  document.addEventListener("visibilitychange", connect, { signal });
  connect();
  return board;
}

export const within = (key, scope) => !!scope && (key === scope || key.startsWith(`${scope}/`));
export const stepKey = (plan, version, id) => `${plan} ${version} ${id}`;

/** How far a step has got in one version of its plan. Versions count from 0. */
export const progressOf = (board, plan, version, id) => board.steps.get(stepKey(plan, version, id));
