package callprep;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import com.google.protobuf.Message;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.Deadline;
import io.grpc.ManagedChannel;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.ClientCalls;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BiFunction;

/** Sends a request to the next replica, and tries again while a failure may pass. */
final class Transport {
  static final int MAX_REQUEST_BYTES = 64 << 20;
  private static final long FIRST_PAUSE_MILLIS = 25;
  private static final long LONGEST_PAUSE_MILLIS = 500;

  private final List<ManagedChannel> replicas;
  private final Duration timeout;
  private final Duration retryFor;
  private final AtomicInteger turns = new AtomicInteger(ThreadLocalRandom.current().nextInt());
  private volatile boolean closed;

  Transport(List<ManagedChannel> replicas, Duration timeout, Duration retryFor) {
    this.replicas = replicas;
    this.timeout = timeout;
    this.retryFor = retryFor;
  }

  void close() {
    closed = true;
    replicas.forEach(ManagedChannel::shutdownNow);
  }

  /** Refuses what the server would, for which gRPC's own refusal has no reason. */
  static void checkSize(Message request) {
    int size = request.getSerializedSize();
    if (size > MAX_REQUEST_BYTES) {
      throw new CallprepException(
          Status.Code.INVALID_ARGUMENT,
          "LIMIT_EXCEEDED",
          "too many request bytes: " + size + ", and the limit is " + MAX_REQUEST_BYTES,
          Map.of(
              "what", "request bytes",
              "value", Integer.toString(size),
              "limit", Integer.toString(MAX_REQUEST_BYTES)));
    }
  }

  <Q extends Message, A> A call(MethodDescriptor<Q, A> method, Q request) {
    checkSize(request);
    return retrying(
        (replica, deadline) -> {
          try {
            return ClientCalls.blockingUnaryCall(
                replica, method, CallOptions.DEFAULT.withDeadline(deadline), request);
          } catch (StatusRuntimeException error) {
            throw CallprepException.from(error);
          }
        });
  }

  /** Runs an attempt on each replica in turn, with a pause between rounds. */
  <T> T retrying(BiFunction<Channel, Deadline, T> attempt) {
    Deadline deadline = after(timeout);
    Deadline giveUp = deadline;
    int turn = Math.floorMod(turns.getAndIncrement(), replicas.size());
    long pause = FIRST_PAUSE_MILLIS;
    for (int tries = 1; !closed; tries++) {
      ManagedChannel replica = replicas.get((turn + tries) % replicas.size());
      try {
        return attempt.apply(replica, deadline);
      } catch (CallprepException failure) {
        if (!failure.mayPass() || deadline.isExpired()) {
          throw failure;
        }
        // Left alone, gRPC waits up to two minutes before it connects again.
        replica.resetConnectBackoff();
        giveUp = giveUp.minimum(after(retryFor));
        if (tries % replicas.size() != 0) {
          continue;
        }
        if (giveUp.timeRemaining(MILLISECONDS) <= pause) {
          throw failure;
        }
      }
      try {
        Thread.sleep(ThreadLocalRandom.current().nextLong(pause / 2, pause));
      } catch (InterruptedException error) {
        throw CallprepException.interrupted();
      }
      pause = Math.min(2 * pause, LONGEST_PAUSE_MILLIS);
    }
    throw new CallprepException(Status.Code.CANCELLED, "the client is closed");
  }

  private static Deadline after(Duration duration) {
    return Deadline.after(MILLISECONDS.convert(duration), MILLISECONDS);
  }
}
