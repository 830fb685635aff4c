// `pruneMessages` takes no provider's body, so these are the filters that a user would write for
// `before-last-N-messages`. They check nothing, repair nothing, count nothing and report nothing.

function keeper(list, last, idsOf) {
  const kept = new Set(list.slice(-last).flatMap(idsOf));
  return (id) => id === undefined || kept.has(id);
}

function withoutOldParts(list, last, key, idOf) {
  const keeps = keeper(list, last, (message) => message[key].map(idOf));
  return list
    .map((message) => ({ ...message, [key]: message[key].filter((part) => keeps(idOf(part))) }))
    .filter((message) => message[key].length > 0);
}

export const providers = {
  "openai-chat"(body, last) {
    const keeps = keeper(body.messages, last, (m) => m.tool_calls?.map((c) => c.id) ?? m.tool_call_id);
    const messages = [];
    for (const message of body.messages) {
      if (message.tool_calls) {
        message.tool_calls = message.tool_calls.filter((call) => keeps(call.id));
        if (message.tool_calls.length === 0) message.tool_calls = undefined;
        if (message.tool_calls || message.content) messages.push(message);
      } else if (keeps(message.tool_call_id)) {
        messages.push(message);
      }
    }
    return { ...body, messages };
  },

  "openai-responses"(body, last) {
    const keeps = keeper(body.input, last, (item) => item.call_id);
    return { ...body, input: body.input.filter((item) => keeps(item.call_id)) };
  },

  anthropic(body, last) {
    const idOf = (block) => block.id ?? block.tool_use_id;
    return { ...body, messages: withoutOldParts(body.messages, last, "content", idOf) };
  },

  gemini(body, last) {
    const idOf = (part) => (part.functionCall ?? part.functionResponse)?.id;
    return { ...body, contents: withoutOldParts(body.contents, last, "parts", idOf) };
  },
};
