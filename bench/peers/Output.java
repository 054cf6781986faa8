import io.nats.client.Connection;
import io.nats.client.JetStream;
import io.nats.client.Nats;
import io.nats.client.Options;
import io.nats.client.impl.Headers;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.HexFormat;
import java.util.concurrent.Semaphore;

/** Publishes one thread's predictions to JetStream, with as many unacknowledged as tipstream allows. */
final class Output {
  private static final int IN_FLIGHT = 4096;

  private final Semaphore room = new Semaphore(IN_FLIGHT);
  private final ByteArrayOutputStream buffer = new ByteArrayOutputStream(4096);
  private final MessageDigest sha256;
  private final JetStream stream;
  private final String prefix;
  private volatile Throwable failure;

  Output(Settings settings) {
    try {
      Connection connection = Nats.connect(Options.builder().server(settings.nats()).bufferSize(256 << 10).build());
      stream = connection.jetStream();
      sha256 = MessageDigest.getInstance("SHA-256");
      prefix = settings.name() + ".predictions.";
    } catch (Exception e) {
      throw new IllegalStateException(e);
    }
  }

  void publish(Half ride) throws IOException {
    String id = HexFormat.of().formatHex(sha256.digest(ride.key().getBytes(StandardCharsets.UTF_8)), 0, 16);
    buffer.reset();
    Prediction.write(buffer, id, ride);
    room.acquireUninterruptibly();
    stream.publishAsync(prefix + ride.texts[Half.MEDALLION], new Headers().put("Nats-Msg-Id", "p:" + id), buffer.toByteArray())
        .whenComplete((ack, error) -> {
          if (error != null) {
            failure = error;
          }
          room.release();
        });
  }

  /** Returns when every message is acknowledged. A checkpoint must wait for that. */
  void flush() {
    room.acquireUninterruptibly(IN_FLIGHT);
    room.release(IN_FLIGHT);
    if (failure != null) {
      throw new IllegalStateException(failure);
    }
  }
}
