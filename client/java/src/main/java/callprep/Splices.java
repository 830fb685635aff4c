package callprep;

import callprep.v1.Splice;
import com.google.protobuf.UnsafeByteOperations;
import java.nio.ByteBuffer;
import java.util.Arrays;

/** Gives bytes by how they differ from earlier ones, and puts them together again. */
final class Splices {
  private Splices() {}

  static Splice difference(byte[] old, byte[] body) {
    int differs = Arrays.mismatch(old, body);
    int head = differs < 0 ? body.length : differs;
    int most = Math.min(old.length, body.length) - head;
    int tail = 0;
    while (tail < most && old[old.length - 1 - tail] == body[body.length - 1 - tail]) {
      tail++;
    }
    var middle = UnsafeByteOperations.unsafeWrap(body, head, body.length - head - tail);
    return Splice.newBuilder().setHead(head).setMiddle(middle).setTail(tail).build();
  }

  static byte[] apply(byte[] old, Splice splice) {
    var body = ByteBuffer.allocate(splice.getHead() + splice.getMiddle().size() + splice.getTail());
    splice.getMiddle().copyTo(body.put(old, 0, splice.getHead()));
    return body.put(old, old.length - splice.getTail(), splice.getTail()).array();
  }
}
