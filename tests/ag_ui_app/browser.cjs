// Tabs of the real AG-UI client. Each line on stdin is one runAgent, and each line on stdout says what came of it.
const { HttpAgent } = require(process.argv[2]);
const { createInterface } = require("node:readline");

const tabs = new Map();
let warnings = [];
console.warn = (...parts) => warnings.push(parts.join(" "));
console.error = () => {};

async function run({ tab, url, threadId, user, setup, add, state, leaveAt, parameters }) {
  if (!tabs.has(tab)) {
    tabs.set(tab, new HttpAgent({ url, threadId, headers: { "X-User": user } }));
    new Function("chat", setup)(tabs.get(tab));
  }
  const agent = tabs.get(tab);
  const events = [];
  let error = null;
  warnings = [];
  agent.url = url;
  agent.addMessages(add);
  if (state) agent.setState(state);
  const onEvent = ({ event }) => {
    events.push(event);
    if (event.type === leaveAt) agent.abortRun();
  };
  await agent.runAgent(parameters, { onEvent }).catch((thrown) => (error = thrown.message));
  return { events, error, warnings, messages: agent.messages, interrupts: agent.pendingInterrupts, notes: agent.notes };
}

(async () => {
  for await (const line of createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await run(JSON.parse(line))));
  }
})();
