/** Read an answer only as far as it may yet turn out to be an error, and lose none of it. */

import { RULES } from "../gen/rules.js";
import type { Outcome } from "./outgoing.js";

const [END, ERROR, OPENING] = [RULES.eventEnd, RULES.errorEvent, RULES.openingEvent].map(
  (each) => new RegExp(each),
);

/** Read ahead while `goesOn`, and give a stream that still has every chunk. */
export async function readAhead<T>(
  stream: ReadableStream<T>,
  goesOn: (chunk: T) => boolean,
): Promise<ReadableStream<T>> {
  const [ahead, whole] = stream.tee();
  const reader = ahead.getReader();
  let read = await reader.read();
  while (!read.done && goesOn(read.value)) read = await reader.read();
  discard(reader);
  return whole;
}

/** Cancelling one side of a tee settles only when the other side ends, so nobody waits for it. */
export function discard(stream: { cancel(): Promise<void> } | null): void {
  stream?.cancel().catch(() => {});
}

/** What a provider's answer amounts to. The `dropped` headers do not reach the application. */
export async function outcomeOf(response: Response, dropped: string[]): Promise<Outcome<Response>> {
  const { status, statusText } = response;
  const decoder = new TextDecoder();
  let { body } = response;
  let failure = status >= 400 ? { status, error: "" } : undefined;
  let held = 0;
  if (body && failure) {
    const said = failure;
    body = await readAhead(body, (chunk) => {
      said.error += decoder.decode(chunk, { stream: true });
      return said.error.length < RULES.maxErrorBytes;
    });
  } else if (body && response.headers.get("content-type")?.startsWith("text/event-stream")) {
    let unfinished = "";
    body = await readAhead(body, (chunk) => {
      const events = (unfinished + decoder.decode(chunk, { stream: true })).split(END);
      unfinished = events.pop() as string;
      const first = events.find(
        (each) => ERROR.test(`${each}\n`) || (each.includes("data:") && !OPENING.test(each)),
      );
      if (first && ERROR.test(`${first}\n`)) failure = { status: 200, error: first };
      held += chunk.length;
      return !first && held < RULES.maxOpeningBytes;
    });
  }
  let answer = response;
  if (body !== response.body || dropped.some((name) => response.headers.has(name))) {
    const headers = [...response.headers].filter(([name]) => !dropped.includes(name));
    answer = new Response(body, { status, statusText, headers });
    Object.defineProperty(answer, "url", { value: response.url });
  }
  return { failure, result: () => answer, discard: () => discard(answer.body) };
}
