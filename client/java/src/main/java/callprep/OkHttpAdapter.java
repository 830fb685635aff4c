package callprep;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.io.IOException;
import java.time.Duration;
import okhttp3.Interceptor;
import okhttp3.RequestBody;
import okhttp3.Response;
import okio.Buffer;

/** The adapter as an application interceptor of OkHttp, which the OpenAI SDK takes. */
public final class OkHttpAdapter implements Interceptor {
  private final Adapter adapter;

  OkHttpAdapter(Adapter adapter) {
    this.adapter = adapter;
  }

  @Override
  public Response intercept(Chain chain) throws IOException {
    Incoming incoming = Incoming.of(chain.request());
    if (incoming == null) {
      return chain.proceed(chain.request());
    }
    long started = System.nanoTime();
    Buffer body = new Buffer();
    chain.request().body().writeTo(body);
    return adapter.send(
        incoming, body, chain.call()::isCanceled, each -> send(chain, each, started));
  }

  // Times are in milliseconds, and 0 is no limit, as in OkHttp.
  private Response send(Chain chain, Outgoing outgoing, long startedNanos) throws IOException {
    long whole = chain.call().timeout().timeoutNanos();
    long left =
        whole == 0
            ? 0
            : Math.max(2, NANOSECONDS.toMillis(whole - (System.nanoTime() - startedNanos)));
    // The call's timeout spans all attempts, so a hang must leave time for the next model.
    Duration chosen = adapter.settings.answerTimeout();
    long limit = chosen != null ? chosen.toMillis() : outgoing.last() ? 0 : left / 2;
    int silence = shorter(chain.readTimeoutMillis(), limit);
    if (outgoing.foreign()) {
      return outgoing.sendElsewhere(Duration.ofMillis(silence), Duration.ofMillis(left));
    }
    var body = RequestBody.create(outgoing.body(), chain.request().body().contentType());
    var request = chain.request().newBuilder().url(outgoing.url()).headers(outgoing.headers());
    return chain
        .withConnectTimeout(shorter(chain.connectTimeoutMillis(), limit), MILLISECONDS)
        .withWriteTimeout(shorter(chain.writeTimeoutMillis(), limit), MILLISECONDS)
        .withReadTimeout(silence, MILLISECONDS)
        .proceed(request.post(body).build());
  }

  private static int shorter(int own, long limit) {
    return limit == 0 ? own : (int) Math.min(limit, own == 0 ? Integer.MAX_VALUE : own);
  }
}
