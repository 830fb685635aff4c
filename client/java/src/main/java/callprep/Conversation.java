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
  // Unlike a monitor, it lets a virtual thread give up its carrier while it waits for the server.
  private final ReentrantLock lock = new ReentrantLock();

  // The last history that was answered. An open stream holds it.
  private History<M> last;
  // How a new stream starts, with the pins of the last answer.
  private StreamStart start;
  private Stream<PruneStreamRequest, PruneStreamResponse> stream;

  Conversation(Transport transport, Codec<M> codec, StreamStart start) {
    this.transport = transport;
    this.codec = codec;
    this.start = start;
    last = new History<>(codec);
  }

  /** Prunes the list as given. A call that fails leaves the run as it was. */
  public Pruned<M> prune(List<M> messages) {
    lock.lock();
    try {
      List<M> given = List.copyOf(messages);
      Step<M> step = transport.retrying((replica, deadline) -> attempt(given, replica, deadline));
      last = step.history();
      StreamStart.Builder next = start.toBuilder().clearPins();
      start = (step.answer().hasPins() ? next.setPins(step.answer().getPins()) : next).build();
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

  private record Step<M>(History<M> history, PruneStreamResponse answer) {}

  /** Brings the open stream to these messages, or else a new one. */
  private Step<M> attempt(List<M> messages, Channel replica, Deadline deadline) {
    if (stream != null) {
      try {
        return exchange(start, last, messages, replica, deadline);
      } catch (CallprepException error) {
        // A stream that ended while it was idle says nothing about the replica whose turn it is.
        if (!error.mayPass() || error.is(ErrorReason.ERROR_REASON_OVERLOADED)) {
          throw error;
        }
      }
    }
    History<M> held = new History<>(codec);
    StreamStart first = start;
    // To move pins, a new stream needs the last history.
    if (start.hasPins()) {
      try {
        held = exchange(start, held, last.sent, replica, deadline).history();
      } catch (CallprepException error) {
        // After a reload the last history may no longer fit, though the new one does.
        if (!error.is(ErrorReason.ERROR_REASON_BUDGET_TOO_SMALL)) {
          throw error;
        }
        first = start.toBuilder().setPins(last.pinsIn(messages, start.getPins())).build();
      }
    }
    return exchange(first, held, messages, replica, deadline);
  }

  /** Takes the stream from what it holds to these messages. It opens one if there is none. */
  private Step<M> exchange(
      StreamStart first, History<M> held, List<M> messages, Channel replica, Deadline deadline) {
    try {
      int keep = held.shared(messages);
      PruneStreamRequest.Builder request = codec.request().apply(messages, keep);
      if (keep < held.sent.size()) {
        request.setKeepMessages(keep);
      }
      if (stream == null) {
        request.setStart(first);
        stream = new Stream<>(replica, CallprepServiceGrpc.getPruneStreamMethod());
      }
      PruneStreamResponse answer = stream.exchange(request.build(), deadline);
      return new Step<>(
          new History<>(held, keep, messages, answer.getChanges(), answer.getReport()), answer);
    } catch (RuntimeException error) {
      close(); // A late answer must not reach the next call.
      throw error;
    }
  }
}
