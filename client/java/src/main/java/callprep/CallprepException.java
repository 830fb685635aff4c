package callprep;

import callprep.v1.ErrorReason;
import com.google.protobuf.Any;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.rpc.ErrorInfo;
import io.grpc.Context;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.protobuf.StatusProto;
import java.util.Arrays;
import java.util.Collections;
import java.util.Map;
import java.util.TreeMap;

/** A call that failed, at the server, on the way or before it was sent. */
public final class CallprepException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final Status.Code code;
  private final String reason;
  private final TreeMap<String, String> metadata;

  CallprepException(Status.Code code, String reason, String message, Map<String, String> metadata) {
    super(message + " (" + reason + ")");
    this.code = code;
    this.reason = reason;
    this.metadata = new TreeMap<>(metadata);
  }

  CallprepException(Status.Code code, String message) {
    this(code, code.name(), message, Map.of());
  }

  /** The gRPC status code. */
  public Status.Code code() {
    return code;
  }

  /**
   * Why the call failed: a name from {@link ErrorReason} without its prefix, such as {@code
   * NO_SUCH_MODEL}. A failure on the way has its code's name, such as {@code DEADLINE_EXCEEDED}.
   */
  public String reason() {
    return reason;
  }

  /** Whether the call failed for this reason. */
  public boolean is(ErrorReason candidate) {
    return candidate.name().equals("ERROR_REASON_" + reason);
  }

  /** The details, whose keys {@link ErrorReason} lists. */
  public Map<String, String> metadata() {
    return Collections.unmodifiableMap(metadata);
  }

  boolean mayPass() {
    return switch (code) {
      case UNAVAILABLE -> true;
      // Unless the caller cancelled the call, a server is going down.
      case CANCELLED -> !Thread.currentThread().isInterrupted() && !Context.current().isCancelled();
      // A reset by a proxy or a dying server, which is no fault in the service.
      case INTERNAL -> getMessage().contains("RST_STREAM");
      default -> is(ErrorReason.ERROR_REASON_OVERLOADED);
    };
  }

  /** Whether callprep turned the call down. Any other failure is an outage. */
  boolean isRefusal() {
    return Arrays.stream(ErrorReason.values()).anyMatch(this::is)
        && !mayPass()
        && !is(ErrorReason.ERROR_REASON_INTERNAL);
  }

  static CallprepException tooLate() {
    return new CallprepException(
        Status.Code.DEADLINE_EXCEEDED, "the server did not answer in time");
  }

  /** A bad argument, as the server would report it. */
  static CallprepException invalid(String field, String problem) {
    return refused("INVALID_FIELD", field, problem);
  }

  static CallprepException refused(String reason, String field, String problem) {
    return new CallprepException(
        Status.Code.INVALID_ARGUMENT, reason, field + ": " + problem, Map.of("field", field));
  }

  static CallprepException interrupted() {
    Thread.currentThread().interrupt();
    return new CallprepException(Status.Code.CANCELLED, "the thread was interrupted");
  }

  static CallprepException from(StatusRuntimeException error) {
    Status status = error.getStatus();
    var details = StatusProto.fromStatusAndTrailers(status, error.getTrailers());
    ErrorInfo info = ErrorInfo.newBuilder().setReason(status.getCode().name()).build();
    for (Any detail : details.getDetailsList()) {
      try {
        info = detail.unpack(ErrorInfo.class);
      } catch (InvalidProtocolBufferException anotherKind) {
        continue;
      }
    }
    String message = details.getMessage();
    if (status.getCause() != null) {
      message += ": " + status.getCause().getMessage();
    }
    var result =
        new CallprepException(status.getCode(), info.getReason(), message, info.getMetadataMap());
    result.initCause(error);
    return result;
  }
}
