package callprep;

import com.google.protobuf.Message;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.Context;
import io.grpc.Deadline;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;

/** One stream, with a deadline for each exchange. Close it after one that fails. */
final class Stream<Q extends Message, A> extends ClientCall.Listener<A> {
  final Channel channel;

  // Each gives an answer, or throws why there is none.
  private final BlockingQueue<Supplier<A>> outcomes = new LinkedBlockingQueue<>();
  private final ClientCall<Q, A> call;

  Stream(Channel channel, MethodDescriptor<Q, A> method) {
    this.channel = channel;
    // The stream outlives whatever gRPC call its first step was made in.
    Context lasting = Context.current().fork();
    Context previous = lasting.attach();
    try {
      call = channel.newCall(method, CallOptions.DEFAULT);
      call.start(this, new Metadata());
    } finally {
      lasting.detach(previous);
    }
  }

  A exchange(Q request, Deadline deadline) {
    Transport.checkSize(request);
    call.request(1);
    call.sendMessage(request);
    try {
      var outcome =
          outcomes.poll(deadline.timeRemaining(TimeUnit.NANOSECONDS), TimeUnit.NANOSECONDS);
      if (outcome == null) {
        throw CallprepException.tooLate();
      }
      return outcome.get();
    } catch (InterruptedException error) {
      throw CallprepException.interrupted();
    }
  }

  void close() {
    call.cancel("the stream is closed", null);
  }

  @Override
  public void onMessage(A response) {
    outcomes.add(() -> response);
  }

  @Override
  public void onClose(Status status, Metadata trailers) {
    outcomes.add(
        () -> {
          throw status.isOk()
              ? new CallprepException(
                  Status.Code.UNAVAILABLE, "STREAM_CLOSED", "the server ended the stream", Map.of())
              : CallprepException.from(status.asRuntimeException(trailers));
        });
  }
}
