import java.io.IOException;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataOutputView;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.types.Value;
import org.apache.flink.util.Collector;

/**
 * The job on Flink, in one JVM. It joins in a process function: the interval join would keep both
 * halves for the whole window.
 */
public final class FlinkJob {
  public static void main(String[] args) throws Exception {
    Settings settings = Settings.of(args);
    Configuration config = new Configuration();
    config.setString("state.backend.type", settings.rocksDB() ? "rocksdb" : "hashmap");
    config.setString("execution.checkpointing.dir", "file://" + settings.dir());
    config.setString("execution.checkpointing.incremental", "true");
    config.setString("io.tmp.dirs", settings.dir());
    config.setString("rest.bind-address", "127.0.0.1");
    config.setString("jobmanager.bind-host", "127.0.0.1");
    config.setString("taskmanager.bind-host", "127.0.0.1");
    config.setString("pipeline.object-reuse", "true");
    config.setString("pipeline.generic-types", "false"); // fails where it would fall back on Kryo
    config.setString("execution.buffer-timeout.interval", "2 ms");
    StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(settings.threads(), config);
    env.enableCheckpointing(Settings.CHECKPOINT_EVERY.toMillis());

    KafkaSource<Event> source = KafkaSource.<Event>builder()
        .setBootstrapServers(settings.kafka()).setGroupId(settings.name()).setTopics(settings.trips(), settings.fares())
        .setProperty("isolation.level", "read_committed").setValueOnlyDeserializer(new Parser()).build();
    // Without alignment the topic with the smaller records runs ahead, and its halves fill the state.
    WatermarkStrategy<Event> aligned = WatermarkStrategy.<Event>forMonotonousTimestamps()
        .withIdleness(Duration.ofSeconds(5)).withWatermarkAlignment("halves", Duration.ofSeconds(2), Duration.ofMillis(200));
    env.fromSource(source, aligned, "halves").keyBy(Event::key).process(new Join()).sinkTo(new Publisher(settings));
    env.execute(settings.name());
  }

  /** A half that serializes itself. */
  public static final class Event extends Half implements Value {
    @Override
    public void write(DataOutputView out) throws IOException {
      writeTo(out);
    }

    @Override
    public void read(DataInputView in) throws IOException {
      readFrom(in);
    }
  }

  private static final class Parser extends AbstractDeserializationSchema<Event> {
    @Override
    public Event deserialize(byte[] json) throws IOException {
      Event half = new Event();
      half.parse(json);
      return half;
    }
  }

  private static final class Join extends KeyedProcessFunction<String, Event, Event> {
    private transient ValueState<Event> waiting;

    @Override
    public void open(OpenContext context) {
      var state = new ValueStateDescriptor<>("waiting", Event.class);
      state.enableTimeToLive(StateTtlConfig.newBuilder(Settings.WINDOW).cleanupIncrementally(1, false).build()); // cheaper than timers
      waiting = getRuntimeContext().getState(state);
    }

    @Override
    public void processElement(Event half, Context context, Collector<Event> rides) throws IOException {
      Event first = waiting.value();
      if (first == null) {
        Event kept = new Event(); // Flink reuses the one that it passed.
        System.arraycopy(half.texts, 0, kept.texts, 0, half.texts.length);
        System.arraycopy(half.numbers, 0, kept.numbers, 0, half.numbers.length);
        waiting.update(kept);
      } else if (first.isFare() != half.isFare()) {
        waiting.clear();
        half.absorb(first);
        rides.collect(half);
      }
    }
  }

  private record Publisher(Settings settings) implements Sink<Event> {
    @Override
    public SinkWriter<Event> createWriter(WriterInitContext context) {
      Output output = new Output(settings);
      return new SinkWriter<>() {
        @Override
        public void write(Event ride, Context context) throws IOException {
          output.publish(ride);
        }

        @Override
        public void flush(boolean endOfInput) {
          output.flush();
        }

        @Override
        public void close() {}
      };
    }
  }
}
