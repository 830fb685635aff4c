package callprep;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.URLDecoder;
import java.net.URLEncoder;
import java.util.List;
import java.util.regex.Matcher;
import okhttp3.HttpUrl;
import okhttp3.Request;

/** An application's request that names a model, with its route and where its path matches that. */
record Incoming(Request request, Rules.Route route, Matcher match) {
  /** Where the application sends a call. One name may lead to different places from each. */
  record Door(String baseUrl, String pattern, String version) {}

  /** Gives null for a request to leave alone. */
  static Incoming of(Request request) {
    if (!request.method().equals("POST") || request.header("content-encoding") != null) {
      return null;
    }
    if (String.valueOf(request.body().contentType()).startsWith("multipart/")
        || String.valueOf(request.header("content-type")).startsWith("multipart/")) {
      return null;
    }
    String path = request.url().encodedPath();
    for (Rules.Route route : Rules.ROUTES) {
      Matcher match = route.path().matcher(path);
      if (match.find()) {
        return new Incoming(request, route, match);
      }
    }
    return null;
  }

  boolean isPresigned() {
    return header("authorization").startsWith("AWS4-");
  }

  String header(String name) {
    return String.join(",", request.headers(name));
  }

  /** The application's key, in whichever header it is. */
  List<String> caller() {
    return Rules.KEY_HEADERS.stream().map(this::header).toList();
  }

  String path() {
    return request.url().encodedPath();
  }

  /** A path's URL at the request's host, with no user name or query, which may hold a key. */
  String url(String path) {
    var url = new HttpUrl.Builder().scheme(request.url().scheme()).host(request.url().host());
    return url.port(request.url().port()).encodedPath(path).toString();
  }

  Door door() {
    String base = url(path().substring(0, match.start()) + "/");
    return new Door(base, route.path().pattern(), header(Rules.VERSION_HEADER));
  }

  /** The model in the path, or null if it is in the body. */
  String model() {
    return match.groupCount() == 0
        ? null
        : URLDecoder.decode(match.group(1).replace("+", "%2B"), UTF_8);
  }

  /** The path with a model's id in the place of its own model, or of Azure's deployment. */
  String pathFor(String name, String model) {
    String id = URLEncoder.encode(model, UTF_8).replace("+", "%20").replace("%40", "@");
    return match.groupCount() == 0
        ? path().replace("/deployments/" + name + "/", "/deployments/" + id + "/")
        : path().substring(0, match.start(1)) + id + path().substring(match.end(1));
  }
}
