import java.io.Serializable;
import java.time.Duration;
import java.util.List;

/** A job's command line: flags, each with a value. */
record Settings(
    String kafka, String nats, String name, String trips, String fares, String dir,
    boolean rocksDB, int threads, boolean omitNulls) implements Serializable {
  /** As tipstream's defaults. */
  static final Duration WINDOW = Duration.ofHours(24), CHECKPOINT_EVERY = Duration.ofSeconds(10);

  static Settings of(String... words) {
    List<String> args = List.of(words);
    return new Settings(
        flag(args, "kafka"), flag(args, "nats"), flag(args, "name"),
        flag(args, "trips-topic"), flag(args, "fares-topic"), flag(args, "dir"),
        flag(args, "state").equals("rocksdb"), Integer.parseInt(flag(args, "threads")),
        Boolean.parseBoolean(flag(args, "omit-nulls")));
  }

  private static String flag(List<String> args, String name) {
    return args.get(args.indexOf("--" + name) + 1);
  }
}
