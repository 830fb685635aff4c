package callprep;

import callprep.v1.Destination;
import java.io.IOException;
import java.time.Duration;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import okhttp3.ConnectionPool;
import okhttp3.Headers;
import okhttp3.HttpUrl;
import okhttp3.MediaType;
import okhttp3.OkHttpClient;
import okhttp3.Request;
import okhttp3.RequestBody;
import okhttp3.Response;

/**
 * One POST to a provider. A key goes only to its own provider.
 *
 * @param foreign it is for another provider than the application's, so its client must not send it
 * @param last no other model is left to try
 */
record Outgoing(HttpUrl url, Headers headers, byte[] body, boolean foreign, boolean last) {
  /** The application's client may add its key, keep cookies or follow redirects. This does not. */
  private static final class Plain {
    // Some servers close an idle connection after two seconds, and a POST on it would be lost.
    static final OkHttpClient CLIENT =
        new OkHttpClient.Builder()
            .connectionPool(new ConnectionPool(64, 1, TimeUnit.SECONDS))
            .retryOnConnectionFailure(false)
            .followRedirects(false)
            .build();
  }

  /** Addresses the application's request to a destination. Only a foreign one has a key. */
  static Outgoing of(
      Incoming incoming,
      Destination destination,
      String key,
      String address,
      byte[] body,
      boolean last) {
    HttpUrl own = incoming.request().url();
    HttpUrl to = HttpUrl.get(address);
    Headers given = incoming.request().headers();
    var headers = given.newBuilder().removeAll("content-length").removeAll("transfer-encoding");
    if (!incoming.isPresigned()) {
      headers.removeAll("accept-encoding"); // OkHttp then unpacks answers, so errors can be read.
    }
    // Whatever callprep says, the application's credentials stay with its host.
    HttpUrl.Builder url = own.newBuilder().encodedPath(to.encodedPath());
    if (destination.getForeign()) {
      url = to.newBuilder();
      for (String name : Rules.PORTABLE_QUERY) {
        for (String value : own.queryParameterValues(name)) {
          url.addQueryParameter(name, value);
        }
      }
      given.toMultimap().keySet().stream()
          .filter(name -> !Rules.PORTABLE_HEADERS.contains(name))
          .forEach(headers::removeAll);
      if (!key.isEmpty()) {
        String name = destination.getKeyHeader();
        headers.set(name, name.equals("authorization") ? "Bearer " + key : key);
      }
    }
    addUnder(headers, destination.getHeadersMap(), incoming.header(Rules.BETA_HEADER));
    return new Outgoing(url.build(), headers.build(), body, destination.getForeign(), last);
  }

  /** Puts an alias's headers under the application's. Both may ask for Anthropic's betas. */
  private static void addUnder(Headers.Builder own, Map<String, String> defaults, String betas) {
    defaults.forEach(
        (name, value) -> {
          if (own.get(name) == null) {
            own.addUnsafeNonAscii(name, value);
          } else if (name.equals(Rules.BETA_HEADER)) {
            var both = Arrays.stream((betas + "," + value).split(",")).map(String::strip);
            own.set(name, both.distinct().collect(Collectors.joining(",")));
          }
        });
  }

  /** Sends a foreign attempt, with limits on each silence and on the whole. Zero is no limit. */
  Response sendElsewhere(Duration silence, Duration whole) throws IOException {
    var json = RequestBody.create(body, MediaType.get("application/json"));
    var client = Plain.CLIENT.newBuilder().readTimeout(silence).writeTimeout(silence);
    var request = new Request.Builder().url(url).headers(headers).post(json).build();
    Response response = client.callTimeout(whole).build().newCall(request).execute();
    // An SDK could follow a redirect with the first provider's key.
    return response.newBuilder().removeHeader("location").removeHeader("set-cookie").build();
  }
}
