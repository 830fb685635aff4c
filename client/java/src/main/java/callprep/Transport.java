package callprep;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import com.google.protobuf.Message;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.Context;
import io.grpc.Deadline;
import io.grpc.ManagedChannel;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.ClientCalls;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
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
  // Long enough for a connection to move to another worker, and short beside a model call.
  private static final Duration HURRIED_RETRY_FOR = Duration.ofMillis(100);

  private final List<Replica> replicas;
  private final Duration timeout;
  private final Duration retryFor;
  private final AtomicInteger turns = new AtomicInteger(ThreadLocalRandom.current().nextInt());
  private volatile boolean closed;

  Transport(List<Replica> replicas, Duration timeout, Duration retryFor) {
    this.replicas = replicas;
    this.timeout = timeout;
    this.retryFor = retryFor;
  }

  void close() {
    closed = true;
    replicas.forEach(Replica::close);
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
    return retrying(null, (channel, deadline) -> callOn(channel, method, request, deadline));
  }

  static <Q extends Message, A> A callOn(
      Channel channel, MethodDescriptor<Q, A> method, Q request, Deadline deadline) {
    checkSize(request);
    try {
      return ClientCalls.blockingUnaryCall(
          channel, method, CallOptions.DEFAULT.withDeadline(deadline), request);
    } catch (StatusRuntimeException error) {
      throw CallprepException.from(error);
    }
  }

  /**
   * Runs an attempt on each replica in turn, with a pause between rounds. The first may be null.
   */
  <T> T retrying(Channel first, BiFunction<Channel, Deadline, T> attempt) {
    List<Replica> order = answering(first);
    replicas.stream().filter(replica -> !order.contains(replica)).forEach(order::add);
    return rounds(order, timeout, retryFor, attempt);
  }

  /**
   * Like {@link #retrying}, for a caller who can go on without an answer. It tries only replicas
   * that are in the rotation, and if none of them answers, they all leave it.
   */
  <T> T hurrying(Duration patience, Channel first, BiFunction<Channel, Deadline, T> attempt) {
    List<Replica> order = answering(first);
    if (order.isEmpty()) {
      throw new CallprepException(Status.Code.UNAVAILABLE, "the server is still down");
    }
    // The deadline of a gRPC call that the application is serving must not pass for an outage.
    Context apart = Context.current().fork();
    Context previous = apart.attach();
    try {
      return rounds(order, patience, HURRIED_RETRY_FOR, attempt);
    } catch (CallprepException failure) {
      if (failure.mayPass()) {
        order.forEach(Replica::leave);
      }
      throw failure;
    } finally {
      apart.detach(previous);
    }
  }

  /** Connects, if that can be done in time. A new JVM takes long over its first call. */
  void warmUp(Duration patience) {
    Deadline deadline = after(patience);
    replicas.forEach(replica -> replica.answers(deadline, false));
  }

  /** Those in the rotation, from the one with this channel or else the one whose turn it is. */
  private List<Replica> answering(Channel first) {
    List<Replica> order = new ArrayList<>(replicas);
    order.removeIf(Replica::isSilent);
    int held = order.stream().<Channel>map(Replica::channel).toList().indexOf(first);
    Collections.rotate(order, held < 0 ? turns.getAndIncrement() : -held);
    return order;
  }

  private <T> T rounds(
      List<Replica> order,
      Duration patience,
      Duration retryFor,
      BiFunction<Channel, Deadline, T> attempt) {
    Deadline deadline = after(patience);
    Deadline giveUp = deadline;
    long pause = FIRST_PAUSE_MILLIS;
    for (int tries = 0; !closed; tries++) {
      Replica replica = order.get(tries % order.size());
      ManagedChannel channel = replica.channel();
      try {
        return attempt.apply(channel, deadline);
      } catch (CallprepException failure) {
        if (failure.code() == Status.Code.DEADLINE_EXCEEDED) {
          replica.hung(channel, timeout);
        }
        if (!failure.mayPass() || deadline.isExpired()) {
          throw failure;
        }
        // Left alone, gRPC waits up to two minutes before it connects again.
        channel.resetConnectBackoff();
        giveUp = giveUp.minimum(after(retryFor));
        if ((tries + 1) % order.size() != 0) {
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

  static Deadline after(Duration duration) {
    return Deadline.after(MILLISECONDS.convert(duration), MILLISECONDS);
  }
}
