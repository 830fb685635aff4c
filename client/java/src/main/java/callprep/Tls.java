package callprep;

import static callprep.CallprepException.invalid;
import static java.nio.charset.StandardCharsets.US_ASCII;

import io.grpc.ChannelCredentials;
import io.grpc.TlsChannelCredentials;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyFactory;
import java.security.PublicKey;
import java.security.cert.CertificateFactory;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.Arrays;
import java.util.Base64;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reads PEM files. One that cannot be read is an error, never a reason to go on without it. */
final class Tls {
  private static final Pattern KEY =
      Pattern.compile("-----BEGIN (RSA |EC )?PRIVATE KEY-----([\\sA-Za-z0-9+/=]+)-----END");
  private static final int SEQUENCE = 0x30;
  private static final int OCTET_STRING = 0x04;
  private static final byte[] VERSION_0 = {2, 1, 0};

  private Tls() {}

  static ChannelCredentials credentials(Path caFile, Path certFile, Path keyFile) {
    TlsChannelCredentials.Builder tls = TlsChannelCredentials.newBuilder();
    try {
      if (caFile != null) {
        String authorities = read("caFile", caFile, "-----BEGIN CERTIFICATE");
        publicKey("caFile", authorities);
        tls.trustManager(stream(authorities));
      }
      if (certFile != null) {
        String chain = read("certFile", certFile, "-----BEGIN CERTIFICATE");
        String key = read("keyFile", keyFile, "-----BEGIN ");
        tls.keyManager(stream(chain), stream(pkcs8(key, publicKey("certFile", chain))));
      }
    } catch (IOException impossible) {
      throw new AssertionError("the streams are in memory", impossible);
    }
    return tls.build();
  }

  /** A file's text, from its first block on. */
  private static String read(String field, Path file, String opening) {
    String text;
    try {
      text = new String(Files.readAllBytes(file), US_ASCII);
    } catch (IOException error) {
      throw invalid(field, "cannot be read: " + error);
    }
    if (!text.contains(opening)) {
      throw invalid(field, file + " has no line that starts with " + opening);
    }
    return text.substring(text.indexOf(opening));
  }

  private static InputStream stream(String pem) {
    return new ByteArrayInputStream(pem.getBytes(US_ASCII));
  }

  private static PublicKey publicKey(String field, String pem) {
    try {
      return CertificateFactory.getInstance("X.509")
          .generateCertificate(stream(pem))
          .getPublicKey();
    } catch (GeneralSecurityException error) {
      throw invalid(field, "holds no valid certificate: " + error.getMessage());
    }
  }

  /** Java reads only PKCS #8, while cert-manager and others write bare RSA and EC keys. */
  private static String pkcs8(String pem, PublicKey owner) {
    Matcher block = KEY.matcher(pem);
    if (!block.find()) {
      throw invalid("keyFile", "must hold a private key that is not encrypted");
    }
    try {
      byte[] key = Base64.getMimeDecoder().decode(block.group(2));
      if (block.group(1) != null) {
        key = der(SEQUENCE, VERSION_0, algorithm(owner), der(OCTET_STRING, key));
      }
      KeyFactory.getInstance(owner.getAlgorithm()).generatePrivate(new PKCS8EncodedKeySpec(key));
      String base64 = Base64.getMimeEncoder().encodeToString(key);
      return "-----BEGIN PRIVATE KEY-----\n" + base64 + "\n-----END PRIVATE KEY-----\n";
    } catch (GeneralSecurityException | IllegalArgumentException error) {
      throw invalid(
          "keyFile", "holds no " + owner.getAlgorithm() + " key, as its certificate needs");
    }
  }

  /** The AlgorithmIdentifier, which is the first element of an encoded public key. */
  private static byte[] algorithm(PublicKey key) {
    byte[] info = key.getEncoded();
    int start = info[1] < 0 ? 2 + (info[1] & 0x7f) : 2;
    return Arrays.copyOfRange(info, start, start + 2 + info[start + 1]);
  }

  private static byte[] der(int tag, byte[]... parts) {
    int length = Arrays.stream(parts).mapToInt(part -> part.length).sum();
    var out = new ByteArrayOutputStream();
    out.write(tag);
    if (length > 0xff) {
      out.write(0x82);
      out.write(length >> 8);
    } else if (length > 0x7f) {
      out.write(0x81);
    }
    out.write(length);
    Arrays.stream(parts).forEach(out::writeBytes);
    return out.toByteArray();
  }
}
