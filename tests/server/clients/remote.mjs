// Lets the tests work the real clients. Each line of input is an expression as a JSON string, and
// each line of output is its value, or the error that it threw.
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";
import * as ai from "ai";

// What React's `useChat` puts around `AbstractChat`, less the rendering.
class PlainState {
  status = "ready";
  constructor(messages) {
    this.messages = messages;
  }
  snapshot(value) {
    return structuredClone(value);
  }
  pushMessage(message) {
    this.replaceMessage(this.messages.length, message);
  }
  popMessage() {
    this.messages.pop();
  }
  replaceMessage(index, message) {
    this.messages = this.messages.toSpliced(index, 1, this.snapshot(message));
  }
}

class Chat extends ai.AbstractChat {
  constructor({ url, user, id, messages, tools, automatic }) {
    const headers = { "X-User": user };
    const transport = new ai.DefaultChatTransport({ api: `${url}/api/chat`, headers, body: { tools } });
    const isSettled = (chat) =>
      ai.lastAssistantMessageIsCompleteWithApprovalResponses(chat) ||
      ai.lastAssistantMessageIsCompleteWithToolCalls(chat);
    super({
      id,
      transport,
      state: new PlainState(messages),
      sendAutomaticallyWhen: automatic ? isSettled : undefined,
      onToolCall: ({ toolCall }) => void this.toRun.push(toolCall),
      onFinish: ({ finishReason }) => (this.finishReason = finishReason),
    });
    this.toRun = [];
  }
}

class Thread extends HttpAgent {
  constructor({ url, user, id, messages, tools }) {
    super({ url: `${url}/ag-ui`, headers: { "X-User": user }, threadId: id, initialMessages: messages });
    this.tools = tools;
  }
  async go(options) {
    this.events = [];
    const onEvent = ({ event }) => void this.events.push(event);
    await this.runAgent({ tools: this.tools, ...options }, { onEvent });
  }
  async ask(content) {
    this.addMessage({ id: randomUUID(), role: "user", content });
    await this.go();
  }
}

const tabs = [];
const answer = (reply) => process.stdout.write(`${JSON.stringify(reply)}\n`);
console.error = () => {}; // the AG-UI client prints each error that it throws
for await (const line of createInterface({ input: process.stdin })) {
  try {
    answer({ value: (await eval(JSON.parse(line))) ?? null });
  } catch (error) {
    answer({ error: error.message });
  }
}
