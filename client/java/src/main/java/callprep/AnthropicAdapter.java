package callprep;

import com.anthropic.core.RequestOptions;
import com.anthropic.core.Timeout;
import com.anthropic.core.http.Headers;
import com.anthropic.core.http.HttpClient;
import com.anthropic.core.http.HttpMethod;
import com.anthropic.core.http.HttpRequest;
import com.anthropic.core.http.HttpRequestBody;
import com.anthropic.core.http.HttpResponse;
import com.anthropic.core.http.Interceptor;
import com.anthropic.errors.AnthropicIoException;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.function.BooleanSupplier;
import okhttp3.Request;
import okhttp3.RequestBody;
import okhttp3.Response;
import okhttp3.ResponseBody;
import okio.Buffer;
import okio.Okio;

/** The adapter as an interceptor of the Anthropic SDK. */
public final class AnthropicAdapter implements Interceptor {
  // An asynchronous call waits on one of these, as it does on one of OkHttp's.
  private static final Executor THREADS =
      Executors.newCachedThreadPool(
          task -> {
            Thread thread = new Thread(task, "callprep-call");
            thread.setDaemon(true);
            return thread;
          });

  private static final int COPY_BYTES = 8192;

  private final Adapter adapter;

  AnthropicAdapter(Adapter adapter) {
    this.adapter = adapter;
  }

  @Override
  public HttpClient intercept(HttpClient next) {
    return new HttpClient() {
      @Override
      public HttpResponse execute(HttpRequest request, RequestOptions options) {
        Incoming incoming = incomingOf(request);
        return incoming == null
            ? next.execute(request, options)
            : send(incoming, request, options, next, () -> false);
      }

      @Override
      public CompletableFuture<HttpResponse> executeAsync(
          HttpRequest request, RequestOptions options) {
        Incoming incoming = incomingOf(request);
        if (incoming == null) {
          return next.executeAsync(request, options);
        }
        var result = new CompletableFuture<HttpResponse>();
        return result.completeAsync(
            () -> {
              HttpResponse response = send(incoming, request, options, next, result::isCancelled);
              if (!result.complete(response)) {
                response.close();
              }
              return response;
            },
            THREADS);
      }

      @Override
      public void close() {
        next.close();
      }
    };
  }

  private static Incoming incomingOf(HttpRequest request) {
    if (request.method() != HttpMethod.POST || request.body().isEmpty()) {
      return null;
    }
    var given = new Request.Builder().url(request.url()).headers(convert(request.headers()));
    return Incoming.of(given.post(RequestBody.create(new byte[0])).build());
  }

  private HttpResponse send(
      Incoming incoming,
      HttpRequest given,
      RequestOptions options,
      HttpClient next,
      BooleanSupplier cancelled) {
    // The SDK's timeout starts anew with each attempt.
    Timeout timeout = options.timeout().orElse(Timeout.builder().build());
    Duration chosen = adapter.settings.answerTimeout();
    Duration silence = chosen == null ? timeout.read() : chosen;
    RequestOptions each =
        chosen == null
            ? options
            : options.toBuilder().timeout(timeout.toBuilder().read(chosen).build()).build();
    try (HttpRequestBody written = given.body().orElseThrow()) {
      Buffer body = new Buffer();
      written.writeTo(body.outputStream());
      Response response =
          adapter.send(
              incoming,
              body,
              cancelled,
              outgoing ->
                  outgoing.foreign()
                      ? outgoing.sendElsewhere(silence, timeout.request())
                      : sendHome(incoming, convert(outgoing, incoming, given), each, next));
      var headers = Headers.builder().putAll(response.headers().toMultimap()).build();
      return new Answer(response.code(), headers, response.body().byteStream());
    } catch (IOException error) {
      throw new AnthropicIoException("Request failed", error);
    }
  }

  private static Response sendHome(
      Incoming incoming, HttpRequest request, RequestOptions options, HttpClient next)
      throws IOException {
    try {
      HttpResponse response = next.execute(request, options);
      return Adapter.response(incoming, response.statusCode())
          .headers(convert(response.headers()))
          .body(ResponseBody.create(Okio.buffer(Okio.source(response.body())), null, -1))
          .build();
    } catch (AnthropicIoException error) {
      if (error.getCause() instanceof IOException cause) {
        throw cause;
      }
      throw error;
    }
  }

  private static HttpRequest convert(Outgoing outgoing, Incoming incoming, HttpRequest given) {
    var request = given.toBuilder().headers(outgoing.headers().toMultimap());
    if (!outgoing.url().encodedPath().equals(incoming.path())) {
      request.baseUrl(outgoing.url().newBuilder().query(null).toString()).replaceAllPathSegments();
    }
    return request.body(new Body(outgoing.body())).build();
  }

  private static okhttp3.Headers convert(Headers given) {
    var headers = new okhttp3.Headers.Builder();
    for (String name : given.names()) {
      given.values(name).forEach(value -> headers.addUnsafeNonAscii(name, value));
    }
    return headers.build();
  }

  private record Body(byte[] bytes) implements HttpRequestBody {
    @Override
    public void writeTo(OutputStream out) {
      // Unlike `out.write`, it needs no catch, so OkHttp gets the IOException of a lost connection.
      kotlin.io.ByteStreamsKt.copyTo(new ByteArrayInputStream(bytes), out, COPY_BYTES);
    }

    @Override
    public String contentType() {
      return "application/json";
    }

    @Override
    public long contentLength() {
      return bytes.length;
    }

    @Override
    public boolean repeatable() {
      return true;
    }

    @Override
    public void close() {}
  }

  private record Answer(int statusCode, Headers headers, InputStream body) implements HttpResponse {
    @Override
    public void close() {
      try {
        body.close();
      } catch (IOException error) {
        throw new AnthropicIoException("Could not close the response", error);
      }
    }
  }
}
