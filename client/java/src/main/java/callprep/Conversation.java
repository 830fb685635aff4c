package callprep;

import callprep.v1.CallprepServiceGrpc;
import callprep.v1.ErrorReason;
import callprep.v1.PruneStreamRequest;
import callprep.v1.PruneStreamResponse;
import callprep.v1.StreamStart;
import io.grpc.Channel;
import io.grpc.Deadline;
import java.util.List;
import java.util.concurrent.locks.ReentrantLock;

/**
 * One agent run. Each call prunes the list as given, as a unary call would, and sends only what
 * follows the messages that it shares with the last list.
 *
 * <p>A broken stream starts again unseen. Calls from several threads take turns.
 *
 * @param <M> the kind of message: a {@code ModelMessage}, or JSON text
 */
public final class Conversation<M> implements AutoCloseable {
  private final Transport transport;
  private final Codec<M> codec;
  private final StreamStart start;
  // Unlike a monitor, it lets a virtual thread give up its carrier while it waits for the server.
  private final ReentrantLock lock = new ReentrantLock();

  // The last history that was answered. An open stream holds it.
  private History<M> last;
  private Stream<PruneStreamRequest, PruneStreamResponse> stream;

  Conversation(Transport transport, Codec<M> codec, StreamStart start) {
    this.transport = transport;
    this.codec = codec;
    this.start = start;
    last = new History<>(codec, null);
  }

  /** Prunes the list as given. A call that fails leaves the run as it was. */
  public Pruned<M> prune(List<M> messages) {
    lock.lock();
    try {
      List<M> given = List.copyOf(messages);
      Channel first = stream == null ? null : stream.channel;
      last = transport.retrying(first, (channel, deadline) -> attempt(given, channel, deadline));
      return last.result();
    } finally {
      lock.unlock();
    }
  }

  /** Ends the stream. A later call starts another. */
  @Override
  public void close() {
    lock.lock();
    try {
      if (stream != null) {
        stream.close();
        stream = null;
      }
    } finally {
      lock.unlock();
    }
  }

  /** Brings this channel's open stream to these messages, or else a new one. */
  private History<M> attempt(List<M> messages, Channel channel, Deadline deadline) {
    if (stream != null && stream.channel == channel) {
      try {
        return exchange(last, messages, channel, deadline);
      } catch (CallprepException error) {
        // A stream that ended while it was idle says nothing about its replica.
        if (!error.mayPass() || error.is(ErrorReason.ERROR_REASON_OVERLOADED)) {
          throw error;
        }
      }
    }
    close();
    return exchange(resume(messages, channel, deadline), messages, channel, deadline);
  }

  /** Starts anew. A run with pins replays its last history, so the server can move them. */
  private History<M> resume(List<M> messages, Channel channel, Deadline deadline) {
    var empty = new History<>(codec, last.pins);
    try {
      return last.pins == null ? empty : exchange(empty, last.sent, channel, deadline);
    } catch (CallprepException error) {
      // After a reload the last history may no longer fit, though the new one does.
      if (!error.is(ErrorReason.ERROR_REASON_BUDGET_TOO_SMALL)) {
        throw error;
      }
      return new History<>(codec, last.pinsFor(messages));
    }
  }

  /** Takes the stream from what it holds to these messages. It opens one if there is none. */
  private History<M> exchange(
      History<M> held, List<M> messages, Channel channel, Deadline deadline) {
    try {
      int keep = held.shared(messages);
      PruneStreamRequest.Builder request = codec.request().apply(messages, keep);
      if (keep < held.sent.size()) {
        request.setKeepMessages(keep);
      }
      if (stream == null) {
        request.setStart(held.pins == null ? start : start.toBuilder().setPins(held.pins).build());
        stream = new Stream<>(channel, CallprepServiceGrpc.getPruneStreamMethod());
      }
      return new History<>(held, keep, messages, stream.exchange(request.build(), deadline));
    } catch (RuntimeException error) {
      close(); // A late answer must not reach the next call.
      throw error;
    }
  }
}
