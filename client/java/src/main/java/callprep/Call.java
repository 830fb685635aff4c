package callprep;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import callprep.Memory.Prepared;
import callprep.Memory.Slice;
import callprep.v1.AdaptCallRequest;
import callprep.v1.AdaptCallResponse;
import callprep.v1.CallprepServiceGrpc;
import callprep.v1.Destination;
import callprep.v1.FailedAttempt;
import callprep.v1.Routing;
import callprep.v1.Verdict;
import com.google.protobuf.ByteString;
import io.grpc.Channel;
import io.grpc.Deadline;
import io.grpc.Status;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import okio.Buffer;

/**
 * One request of the application's, through all its attempts. The service decides and this obeys,
 * unless the service is down.
 */
final class Call {
  private static final byte[] NOTHING = {};

  private final Adapter adapter;
  private final Incoming incoming;
  private final Incoming.Door door;
  private final byte[] body;
  private final Slice history;
  private final AdaptCallRequest.Builder question;
  // The conversation's last call that a provider accepted, and callprep's latest answer for it.
  private final Prepared earlier;
  private Prepared latest;
  private Routing routing;
  private FailedAttempt.Builder underWay;

  Call(Adapter adapter, Incoming incoming, Buffer given) throws IOException {
    this.adapter = adapter;
    this.incoming = incoming;
    door = incoming.door();
    int start =
        Math.max(
            0,
            (int)
                given.indexOf(okio.ByteString.encodeUtf8('"' + incoming.route().history() + '"')));
    body = given.readByteArray();
    history = new Slice(body, start, body.length);
    latest = earlier = incoming.route().isModelCall() ? adapter.memory.find(history) : null;
    question =
        adapter.settings.question().toBuilder()
            .setUrl(incoming.url(incoming.path()))
            .setPresigned(incoming.isPresigned())
            .setMemo(earlier == null ? ByteString.EMPTY : earlier.answer().getMemo())
            .addAllFailing(adapter.memory.failing(incoming.caller()));
    for (String name : List.of(Rules.VERSION_HEADER, Rules.BETA_HEADER)) {
      if (!incoming.header(name).isEmpty()) {
        question.putHeaders(name, incoming.header(name));
      }
    }
  }

  /** What to send now, or null to give up. It throws if the call is refused. */
  Outgoing next() {
    Prepared prepared;
    try {
      Channel first = latest == null ? null : latest.channel();
      prepared = adapter.transport.hurrying(adapter.settings.patience(), first, this::ask);
    } catch (CallprepException error) {
      if (error.isRefusal() || Thread.currentThread().isInterrupted()) {
        throw error;
      }
      adapter.noteOutage(error);
      return unprepared(error);
    }
    AdaptCallResponse answer = prepared.answer();
    answer.getWarningsList().forEach(warning -> Adapter.LOG.log(Level.WARNING, warning));
    if (answer.getVerdict() == Verdict.VERDICT_GIVE_UP) {
      return null;
    }
    routing = answer.getRouting();
    if (!routing.getName().isEmpty()) {
      adapter.memory.noteName(door, answer.getNewRouting());
    }
    if (answer.getVerdict() == Verdict.VERDICT_NOT_READY) {
      CallprepException late = CallprepException.tooLate();
      Adapter.tell(adapter.settings.onOutage(), late);
      return unprepared(late);
    }
    adapter.noteAnswer();
    latest = prepared;
    Outgoing outgoing = addressed(prepared.destination(), answer.getUrl(), prepared.sent());
    if (answer.hasReport()) {
      Adapter.tell(adapter.settings.onReport(), answer.getReport());
    }
    return outgoing;
  }

  /** What to send after a failure, or null. The arguments are as in {@link FailedAttempt}. */
  Outgoing again(int status, String error) {
    noteHealth(Rules.failsOver(status));
    question.getAttemptsBuilderList().forEach(FailedAttempt.Builder::clearError);
    question.addAttempts(underWay.setStatus(status).setError(error));
    try {
      return next();
    } catch (CallprepException refusal) {
      Adapter.LOG.log(Level.WARNING, "a failed call is not tried again: " + refusal.getMessage());
    } catch (RuntimeException thrown) { // Such as from a supplier of a key.
      Adapter.LOG.log(Level.WARNING, "a failed call is not tried again", thrown);
    }
    return null;
  }

  /** The provider has taken the last attempt, so its conversation goes on from there. */
  void accepted() {
    noteHealth(false);
    if (!underWay.getUnprepared() && latest.stem().length() > 0) {
      adapter.memory.noteConversation(earlier, latest);
    }
  }

  private void noteHealth(boolean failed) {
    if (routing.getDestinationsCount() > 1) {
      adapter.memory.noteHealth(incoming.caller(), underWay.getDestination(), failed);
    }
  }

  private Prepared ask(Channel channel, Deadline deadline) {
    boolean hasBase = latest != null && !latest.answer().getBase().isEmpty();
    Prepared prepared = ask(channel, deadline, hasBase ? latest : null);
    return prepared.answer().getVerdict() == Verdict.VERDICT_ASK_WHOLE
        ? ask(channel, deadline, null)
        : prepared;
  }

  private Prepared ask(Channel channel, Deadline deadline, Prepared base) {
    question.setBase(base == null ? ByteString.EMPTY : base.answer().getBase());
    question.setBody(Splices.difference(base == null ? NOTHING : base.given(), body));
    var method = CallprepServiceGrpc.getAdaptCallMethod();
    AdaptCallResponse answer = Transport.callOn(channel, method, question.build(), deadline);
    byte[] sent = Splices.apply(base == null ? NOTHING : base.sent(), answer.getBody());
    Slice stem = history.first(answer.getStem());
    return new Prepared(door, stem, body, sent, answer.toBuilder().clearBody().build(), channel);
  }

  private Outgoing addressed(Destination destination, String url, byte[] sent) {
    String provider = destination.getProvider();
    if (!isAllowed(destination)) {
      String variable = destination.getApiKeyEnv();
      String example = variable.isEmpty() ? "\"\"" : "System.getenv(" + Json.quote(variable) + ")";
      throw new CallprepException(
          Status.Code.PERMISSION_DENIED,
          "PROVIDER_NOT_ALLOWED",
          ("%.200s leads to %s at %s, which is not the provider that this key is for; to allow it,"
                  + " give the adapter provider(%s, %s)")
              .formatted(
                  Json.quote(routing.getName()), provider, url, Json.quote(provider), example),
          Map.of("provider", provider));
    }
    String key = destination.getForeign() ? adapter.settings.keys().get(provider).get() : "";
    underWay = FailedAttempt.newBuilder().setDestination(destination.getId());
    boolean last = untried(routing.getDestinationsList()).stream().allMatch(destination::equals);
    return Outgoing.of(incoming, destination, key, url, sent, last);
  }

  private boolean isAllowed(Destination each) {
    return !each.getForeign() || adapter.settings.keys().containsKey(each.getProvider());
  }

  private List<Destination> untried(List<Destination> all) {
    var tried = question.getAttemptsList().stream().map(FailedAttempt::getDestination).toList();
    return all.stream().filter(each -> isAllowed(each) && !tried.contains(each.getId())).toList();
  }

  /** What to send while callprep cannot say, or null to give up. */
  private Outgoing unprepared(CallprepException cause) {
    var edited = new OutageBody(incoming, body);
    boolean sameDoor = earlier != null && earlier.door().equals(door);
    Routing its = sameDoor ? earlier.answer().getRouting() : null;
    if (routing == null) {
      routing =
          remembered(Objects.requireNonNullElse(incoming.model(), edited.model()), its, cause);
    }
    Destination destination = nextDestination();
    if (destination == null) {
      return null;
    }
    String tool = routing.getRecallTool();
    edited.refuseRecalls(tool.isEmpty() ? question.getOptions().getRecallTool() : tool);
    if (its != null && its.getName().equals(routing.getName())) {
      edited.repeatChange(earlier);
    }
    edited.apply(destination);
    String url = edited.isStreamed() ? destination.getStreamUrl() : destination.getUrl();
    Outgoing outgoing = addressed(destination, url, incoming.isPresigned() ? body : edited.bytes());
    underWay.setUnprepared(true);
    return outgoing;
  }

  /** Where the call goes, given the model that it names and its conversation's routing, if any. */
  private Routing remembered(String own, Routing its, CallprepException cause) {
    String chosen = incoming.route().namesLanguageModel() ? question.getOptions().getModel() : "";
    String name = chosen.isEmpty() ? own : chosen;
    Memory.Name known = adapter.memory.findName(name);
    Routing newest = known == null ? null : known.routings().get(door);
    // A conversation stays on its side of a split, unless the config has changed.
    if (its != null
        && its.getName().equals(name)
        && (newest == null || newest.getConfigRevision().equals(its.getConfigRevision()))) {
      return its;
    }
    if (newest != null) {
      return newest;
    }
    boolean mayBeAlias = known == null ? question.getProvidersCount() > 0 : known.alias();
    if (mayBeAlias && !adapter.settings.fallback().containsKey(name)) {
      throw new CallprepException(
          Status.Code.UNAVAILABLE,
          ("there is no answer, and this adapter has not yet been told where %.200s leads; give it"
                  + " a fallback for that name. The cause: %s")
              .formatted(Json.quote(name), cause.getMessage()));
    }
    String model = adapter.settings.fallback().getOrDefault(name, name);
    String url = incoming.url(model.equals(own) ? incoming.path() : incoming.pathFor(name, model));
    var destination = Destination.newBuilder().setId(model).setUrl(url).setStreamUrl(url);
    if (!model.equals(own) && incoming.model() == null) {
      destination.putOverrides("model", Json.quote(model));
    }
    return Routing.newBuilder().setName(name).addDestinations(destination).build();
  }

  private Destination nextDestination() {
    int tries = question.getAttemptsCount();
    FailedAttempt failed = tries == 0 ? null : question.getAttempts(tries - 1);
    Destination first = routing.getDestinations(0);
    if (failed != null && !Rules.failsOver(failed.getStatus())) {
      return null;
    }
    if (!isAllowed(first)) {
      return first; // Addressing it fails, with advice on allowing its provider.
    }
    var able = routing.getDestinationsList().stream().filter(this::isAllowed).toList();
    if (able.size() > 1 && needsItsProvider()) {
      String holder = (earlier == null ? first : earlier.destination()).getProvider();
      able = able.stream().filter(each -> each.getProvider().equals(holder)).toList();
    }
    Destination chosen =
        untried(able.isEmpty() ? List.of(first) : able).stream()
            .min(Comparator.comparing(each -> question.getFailingList().contains(each.getId())))
            .orElse(null);
    if (failed != null && chosen != null) {
      String from = Json.quote(failed.getDestination());
      String news = " failed with status " + failed.getStatus() + "; trying ";
      Adapter.LOG.log(Level.WARNING, from + news + Json.quote(chosen.getId()));
    }
    return chosen;
  }

  /** Whether the body refers to what only one provider holds or can read. */
  private boolean needsItsProvider() {
    String text = new String(body, ISO_8859_1);
    return Rules.HOST_STATE.matcher(text).find() || Rules.HOST_REASONING.matcher(text).find();
  }
}
