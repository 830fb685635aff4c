package callprep;

import callprep.v1.ErrorReason;
import callprep.v1.PruneStreamRequest;
import callprep.v1.PruneStreamResponse;
import callprep.v1.StreamStart;
import io.grpc.Channel;
import io.grpc.Deadline;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.ReentrantLock;

/**
 * One agent run, which sends the server only what is new. Its answers equal those of a unary call
 * with the whole history.
 *
 * <p>It keeps the run's unpruned messages, and sends them again when its stream breaks, so a break
 * never changes an answer. Calls from several threads take turns.
 *
 * @param <M> the kind of message: a {@code ModelMessage}, or JSON text
 */
public final class Conversation<M> implements AutoCloseable {
  private final Transport transport;
  private final Codec<M> codec;
  private final StreamStart start;
  // Unlike a monitor, it lets a virtual thread give up its carrier while it waits for the server.
  private final ReentrantLock lock = new ReentrantLock();

  private History<M> last;
  private List<Integer> pins;
  private boolean restartFromPruned;
  // The caller keeps the pruned list and appends to it.
  private boolean followsPruned;
  private Stream stream;

  Conversation(Transport transport, Codec<M> codec, StreamStart start) {
    this.transport = transport;
    this.codec = codec;
    this.start = start;
    last = new History<>(codec);
    pins = start.getOptions().getPinnedMessagesList();
  }

  /**
   * Prunes the full history, or the last pruned one with new messages appended. With any other list
   * the run starts over. A call that fails leaves the run as it was.
   */
  public Pruned<M> prune(List<M> messages) {
    lock.lock();
    try {
      advance(List.copyOf(messages));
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

  private void advance(List<M> given) {
    boolean extendsPruned = startsWith(given, last.pruned);
    // With edits at the very end, a list may extend both. The longer match is the one meant.
    if (startsWith(given, last.sent) && !(extendsPruned && last.pruned.size() > last.sent.size())) {
      send(given, pins, followsPruned && !last.isEdited());
      return;
    }
    if (extendsPruned && !restartFromPruned) {
      List<M> whole = new ArrayList<>(last.sent);
      whole.addAll(given.subList(last.pruned.size(), given.size()));
      try {
        send(whole, pins, true);
        return;
      } catch (CallprepException error) {
        // A long run outgrows a stream's limits, though the list in hand does not.
        if (!error.is(ErrorReason.ERROR_REASON_LIMIT_EXCEEDED)) {
          throw error;
        }
      }
    }
    close();
    boolean follows = followsPruned || extendsPruned;
    send(given, follows ? last.pinsInPruned(pins) : pins, follows);
  }

  private boolean startsWith(List<M> list, List<M> prefix) {
    return list.size() >= prefix.size() && list.subList(0, prefix.size()).equals(prefix);
  }

  private void send(List<M> messages, List<Integer> pinned, boolean follows) {
    last = transport.retrying((replica, deadline) -> attempt(messages, pinned, replica, deadline));
    pins = pinned;
    followsPruned = follows;
  }

  /** Sends what the open stream lacks, or else everything on a new one. */
  private History<M> attempt(
      List<M> messages, List<Integer> pinned, Channel replica, Deadline deadline) {
    if (stream != null) {
      try {
        return exchange(
            last, messages, codec.request().apply(messages, last.sent.size()), deadline);
      } catch (CallprepException error) {
        // A stream that ended while it was idle says nothing about the replica whose turn it is.
        if (!error.mayPass() || error.is(ErrorReason.ERROR_REASON_OVERLOADED)) {
          throw error;
        }
      }
    }
    PruneStreamRequest.Builder request = codec.request().apply(messages, 0).setStart(start);
    request
        .getStartBuilder()
        .getOptionsBuilder()
        .clearPinnedMessages()
        .addAllPinnedMessages(pinned);
    stream = new Stream(replica);
    return exchange(new History<>(codec), messages, request, deadline);
  }

  private History<M> exchange(
      History<M> known, List<M> messages, PruneStreamRequest.Builder request, Deadline deadline) {
    try {
      PruneStreamResponse response = stream.exchange(request.build(), deadline);
      var next = new History<>(known, messages, response.getChanges(), response.getReport());
      restartFromPruned = response.getRestartFromPruned();
      return next;
    } catch (RuntimeException error) {
      close(); // A late answer must not reach the next call.
      throw error;
    }
  }
}
