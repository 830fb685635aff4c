/** Bytes, given by how they differ from earlier ones. */

import { platform } from "#platform";
import type { Bytes } from "../transport/channel.js";

export interface Splice {
  head: number;
  middle: Uint8Array;
  tail: number;
}

const BLOCK_BYTES = 4096;

/** How many bytes at the start of the two are the same. */
export function commonLength(one: Uint8Array, other: Uint8Array): number {
  const most = Math.min(one.length, other.length);
  let head = 0;
  for (let end = BLOCK_BYTES; end <= most; end += BLOCK_BYTES) {
    if (!platform.isEqual?.(one.subarray(head, end), other.subarray(head, end))) break;
    head = end;
  }
  while (head < most && one[head] === other[head]) head++;
  return head;
}

export function difference(earlier: Uint8Array, next: Uint8Array): Splice {
  const head = commonLength(earlier, next);
  const most = Math.min(earlier.length, next.length) - head;
  let tail = 0;
  const [oldLast, nowLast] = [earlier.length - 1, next.length - 1];
  while (tail < most && earlier[oldLast - tail] === next[nowLast - tail]) tail++;
  return { head, middle: next.subarray(head, next.length - tail), tail };
}

export function spliced(earlier: Uint8Array, { head, middle, tail }: Splice): Bytes {
  const bytes = new Uint8Array(head + middle.length + tail);
  bytes.set(earlier.subarray(0, head));
  bytes.set(middle, head);
  bytes.set(earlier.subarray(earlier.length - tail), head + middle.length);
  return bytes;
}
