// The TypeScript SDK's client, with the tasks of 2025-11-25 or with none.
// Usage: NODE_MODULES tasks|none URL KEY TOOL ARGUMENTS

const { createRequire } = require("node:module");

const [modules, form, url, key, name, argumentsText] = process.argv.slice(2);
const load = (path) => createRequire(`${modules}/`)(`@modelcontextprotocol/sdk/${path}.js`);
const { Client } = load("client/index");
const { StreamableHTTPClientTransport } = load("client/streamableHttp");
const { ElicitRequestSchema } = load("types");

async function main() {
  const client = new Client({ name: "task-client", version: "1" }, { capabilities: { elicitation: {} } });
  client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: { interpretation: "historical" } }));
  const requestInit = { headers: { Authorization: `Bearer ${key}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  await client.listTools();

  const params = { name, arguments: JSON.parse(argumentsText) };
  const outcome = { wasTask: false };
  let result;
  if (form === "none") {
    result = await client.callTool(params, undefined, { onprogress: () => (outcome.hadProgress = true) });
  } else {
    for await (const message of client.experimental.tasks.callToolStream(params)) {
      if (message.type === "error") throw message.error;
      outcome.wasTask ||= message.type === "taskCreated";
      result = message.result;
    }
  }
  console.log(JSON.stringify({ ...outcome, text: result.content[0].text }));
  await client.close();
}

main();
