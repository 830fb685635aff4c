package callprep;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import callprep.v1.AdaptCallRequest;
import callprep.v1.Report;
import io.grpc.Status;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.regex.Matcher;
import okhttp3.MediaType;
import okhttp3.Protocol;
import okhttp3.Response;
import okhttp3.ResponseBody;
import okio.Buffer;
import okio.BufferedSource;

/**
 * Sends model calls, whichever HTTP client they come from. Answers pass through unread, but for
 * errors and a stream's opening events.
 *
 * <p>A call that the adapter itself fails gets an answer in the providers' shape of an error, since
 * the SDKs would take an exception for a lost connection, and hide its words.
 */
final class Adapter {
  static final System.Logger LOG = System.getLogger("callprep");

  /** The question has what all calls share. The answer's timeout may be null. */
  record Settings(
      AdaptCallRequest question,
      Map<String, Supplier<String>> keys,
      Map<String, String> fallback,
      Duration patience,
      Duration answerTimeout,
      Consumer<Report> onReport,
      Consumer<CallprepException> onOutage) {}

  /** Sends one attempt, within the application's timeouts. */
  interface Sender {
    Response send(Outgoing outgoing) throws IOException;
  }

  final Transport transport;
  final Settings settings;
  final Memory memory = new Memory(System::nanoTime);
  private final AtomicBoolean down = new AtomicBoolean();

  Adapter(Transport transport, Settings settings) {
    this.transport = transport;
    this.settings = settings;
  }

  Response send(Incoming incoming, Buffer body, BooleanSupplier cancelled, Sender sender)
      throws IOException {
    var call = new Call(this, incoming, body);
    Outgoing outgoing;
    try {
      outgoing = call.next();
    } catch (CallprepException error) {
      return refusal(incoming, error);
    }
    BooleanSupplier isOver =
        () -> cancelled.getAsBoolean() || Thread.currentThread().isInterrupted();
    while (true) {
      Response response = null;
      try {
        response = sender.send(outgoing);
        String error = errorIn(response);
        if (error == null) {
          call.accepted();
        }
        outgoing =
            error == null || isOver.getAsBoolean() ? null : call.again(response.code(), error);
        if (outgoing == null) {
          Response last = response;
          response = null; // It is the application's to close.
          return last;
        }
      } catch (IOException lost) {
        outgoing = isOver.getAsBoolean() ? null : call.again(0, "");
        if (outgoing == null) {
          throw lost;
        }
      } finally {
        if (response != null) {
          response.close();
        }
      }
    }
  }

  /** What an answer says if it is a failure, or null. What is read stays in the answer. */
  private static String errorIn(Response response) throws IOException {
    if (response.code() >= 400) {
      return new String(response.peekBody(Rules.MAX_ERROR_BYTES).bytes(), UTF_8);
    }
    if (!response.header("content-type", "").startsWith("text/event-stream")) {
      return null;
    }
    BufferedSource ahead = response.body().source().peek();
    StringBuilder opening = new StringBuilder();
    Matcher end = Rules.EVENT_END.matcher(opening);
    int start = 0;
    while (opening.length() < Rules.MAX_OPENING_BYTES && !ahead.exhausted()) {
      opening.append(ahead.getBuffer().readString(ISO_8859_1));
      for (; end.find(start); start = end.end()) {
        String event = opening.substring(start, end.end());
        if (Rules.ERROR_EVENT.matcher(event).find()) {
          return new String(event.getBytes(ISO_8859_1), UTF_8);
        }
        if (event.contains("data:") && !Rules.OPENING_EVENT.matcher(event).find()) {
          return null;
        }
      }
    }
    return null;
  }

  void noteAnswer() {
    if (down.getAndSet(false)) {
      LOG.log(Level.INFO, "callprep answers again");
    }
  }

  void noteOutage(CallprepException error) {
    if (!down.getAndSet(true)) {
      String news = "model calls go on without callprep until it answers again, and new";
      LOG.log(Level.WARNING, news + " conversations go on unpruned: " + error.getMessage());
    }
    tell(settings.onOutage(), error);
  }

  static <T> void tell(Consumer<T> callback, T news) {
    try {
      callback.accept(news);
    } catch (RuntimeException error) {
      LOG.log(Level.ERROR, "an adapter's callback failed; the call goes on", error);
    }
  }

  /** Starts an answer that OkHttp has not made. */
  static Response.Builder response(Incoming incoming, int status) {
    var response = new Response.Builder().request(incoming.request()).protocol(Protocol.HTTP_1_1);
    return response.code(status).message("");
  }

  private static Response refusal(Incoming incoming, CallprepException error) throws IOException {
    if (Thread.currentThread().isInterrupted()) {
      throw new InterruptedIOException("the thread was interrupted");
    }
    String json =
        """
        {"type":"error","error":{"type":"callprep_error","code":%s,"status":"%s","message":%s}}\
        """
            .formatted(
                Json.quote(error.reason()),
                error.code(),
                Json.quote("callprep: " + error.getMessage()));
    return response(incoming, error.code() == Status.Code.UNAVAILABLE ? 503 : 400)
        .header("content-type", "application/json")
        .header("callprep-error", error.reason())
        .body(ResponseBody.create(json, MediaType.get("application/json")))
        .build();
  }
}
