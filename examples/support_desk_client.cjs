// A terminal front end for support_desk.py: node support_desk_client.cjs URL TOKEN [THREAD]
const { HttpAgent } = require("@ag-ui/client");
const { randomUUID } = require("node:crypto");
const { createInterface } = require("node:readline");

const [url, token, threadId = "support"] = process.argv.slice(2);
const chat = new HttpAgent({ url, threadId, headers: { Authorization: `Bearer ${token}` } });
const shown = new Set();
const print = (text) => console.log(text.replace(/[^\P{Cc}\n]/gu, "")); // A model's text must not drive the terminal.

async function run(parameters) {
  const report = (error) => print(`error: ${error.message}`);
  await chat.runAgent(parameters, { onRunErrorEvent: ({ event }) => report(event) }).catch(report);
  for (const { id, role, name, content, activityType } of chat.messages.filter((each) => !shown.has(each.id))) {
    shown.add(id);
    if (role === "assistant" && content) print(`${name}: ${content}`);
    if (activityType === "findings") content.findings.forEach((each) => print(`warning: ${each.message}`));
  }
  for (const each of chat.pendingInterrupts) print(`question: ${each.message}`);
}

(async () => {
  await run(); // With no new message, this brings back the thread and any question that waits.
  for await (const line of createInterface({ input: process.stdin })) {
    const resume = chat.pendingInterrupts.map((each) => ({ interruptId: each.id, status: "resolved", payload: line }));
    if (!resume.length) chat.addMessage({ id: randomUUID(), role: "user", content: line });
    await run(resume.length ? { resume } : {});
  }
})();
