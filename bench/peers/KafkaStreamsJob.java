import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.processor.internals.DefaultKafkaClientSupplier;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * The job on Kafka Streams. It uses the Processor API: the DSL's join would repartition both topics by
 * the ride's key, and keep both halves for the whole window.
 */
public final class KafkaStreamsJob {
  private static final String WAITING = "waiting";

  public static void main(String[] args) {
    Settings settings = Settings.of(args);
    ThreadLocal<Output> outputs = ThreadLocal.withInitial(() -> new Output(settings));
    var store = settings.rocksDB() ? Stores.persistentKeyValueStore(WAITING) : Stores.inMemoryKeyValueStore(WAITING);
    Topology topology = new Topology()
        .addSource("halves", new ByteArrayDeserializer(), new ByteArrayDeserializer(), settings.trips(), settings.fares())
        .addProcessor("join", () -> new Join(outputs), "halves")
        // A half that meets its partner while it is in the cache never reaches the changelog.
        .addStateStore(Stores.keyValueStoreBuilder(store, Serdes.String(), Serdes.ByteArray()).withCachingEnabled(), "join");

    Properties config = new Properties();
    config.put(StreamsConfig.APPLICATION_ID_CONFIG, settings.name());
    config.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, settings.kafka());
    config.put(StreamsConfig.STATE_DIR_CONFIG, settings.dir());
    config.put(StreamsConfig.NUM_STREAM_THREADS_CONFIG, settings.threads());
    // With less, a crash could leave a half out of the store and its partner still to be read.
    config.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
    config.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, Settings.CHECKPOINT_EVERY.toMillis());
    config.put(StreamsConfig.producerPrefix("transaction.timeout.ms"), 60_000);
    config.put(StreamsConfig.producerPrefix("batch.size"), 256 << 10);
    KafkaStreams streams = new KafkaStreams(topology, config, new DefaultKafkaClientSupplier() {
      @Override
      public Producer<byte[], byte[]> getProducer(Map<String, Object> properties) {
        return new KafkaProducer<>(properties, new ByteArraySerializer(), new ByteArraySerializer()) {
          @Override
          public void commitTransaction() {
            outputs.get().flush();
            super.commitTransaction();
          }
        };
      }
    });
    Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
    streams.start();
  }

  /** Keeps a half, after its record's time, until its partner comes or its window ends. */
  private static final class Join implements Processor<byte[], byte[], Void, Void> {
    private final ThreadLocal<Output> outputs;
    private final ByteArrayOutputStream buffer = new ByteArrayOutputStream();
    private final DataOutputStream packer = new DataOutputStream(buffer);
    private final Half half = new Half(), partner = new Half();
    private KeyValueStore<String, byte[]> waiting;

    Join(ThreadLocal<Output> outputs) {
      this.outputs = outputs;
    }

    @Override
    public void init(ProcessorContext<Void, Void> context) {
      waiting = context.getStateStore(WAITING);
      context.schedule(Duration.ofHours(1), PunctuationType.STREAM_TIME, this::expire);
    }

    @Override
    public void process(Record<byte[], byte[]> record) {
      try {
        half.parse(record.value());
        String key = half.key();
        byte[] first = waiting.get(key);
        if (first == null) {
          buffer.reset();
          packer.writeLong(record.timestamp());
          half.writeTo(packer);
          waiting.put(key, buffer.toByteArray());
          return;
        }
        partner.readFrom(new DataInputStream(new ByteArrayInputStream(first, Long.BYTES, first.length)));
        if (partner.isFare() != half.isFare()) {
          waiting.put(key, null);
          half.absorb(partner);
          outputs.get().publish(half);
        }
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }

    private void expire(long now) {
      try (KeyValueIterator<String, byte[]> all = waiting.all()) {
        all.forEachRemaining(entry -> {
          if (ByteBuffer.wrap(entry.value).getLong() + Settings.WINDOW.toMillis() < now) {
            waiting.put(entry.key, null);
          }
        });
      }
    }
  }
}
