import io.nats.client.Connection;
import io.nats.client.Message;
import io.nats.client.Nats;
import io.nats.client.Options;
import io.nats.client.impl.Headers;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.HexFormat;
import java.util.concurrent.Semaphore;

/**
 * Publishes one thread's predictions to JetStream as tipstream does: with its headers, and counting the
 * acknowledgements on one inbox, with no future for each.
 *
 * <p>It has neither tipstream's fence nor Nats-Msg-Id, so it costs the server no more than tipstream does,
 * and after a crash it would publish again what followed its last checkpoint.
 */
final class Output {
  private static final int IN_FLIGHT = 4096;

  private final Semaphore unacknowledged = new Semaphore(IN_FLIGHT);
  private final ByteArrayOutputStream buffer = new ByteArrayOutputStream(4096);
  private final MessageDigest sha256;
  private final Connection connection;
  private final Prediction prediction;
  private final String prefix, inbox;
  private volatile String refusal;

  Output(Settings settings) {
    try {
      connection = Nats.connect(Options.builder().server(settings.nats()).bufferSize(256 << 10).build());
      sha256 = MessageDigest.getInstance("SHA-256");
    } catch (Exception e) {
      throw new IllegalStateException(e);
    }
    prediction = new Prediction(settings.omitNulls());
    prefix = settings.name() + ".predictions.";
    inbox = connection.createInbox();
    connection.createDispatcher(this::hear).subscribe(inbox);
  }

  void publish(Half ride) throws IOException {
    String id = HexFormat.of().formatHex(sha256.digest(ride.key().getBytes(StandardCharsets.UTF_8)), 0, 16);
    buffer.reset();
    prediction.write(buffer, id, ride);
    Headers headers = new Headers().put("Tipstream-Id", "p:" + id).put("Tipstream-Origin", "0 tipped");
    unacknowledged.acquireUninterruptibly();
    connection.publish(prefix + ride.texts[Half.MEDALLION], inbox, headers, buffer.toByteArray());
  }

  private void hear(Message answer) {
    String text = new String(answer.getData(), StandardCharsets.ISO_8859_1);
    if (!text.startsWith("{\"stream\"")) {
      refusal = answer.isStatusMessage() ? answer.getStatus().toString() : text;
    }
    unacknowledged.release();
  }

  /** Returns when every message is acknowledged. A checkpoint must wait for that. */
  void flush() {
    unacknowledged.acquireUninterruptibly(IN_FLIGHT);
    unacknowledged.release(IN_FLIGHT);
    if (refusal != null) {
      throw new IllegalStateException("NATS refused a message: " + refusal);
    }
  }
}
