import com.fasterxml.jackson.core.JsonGenerator;
import java.io.IOException;
import java.io.OutputStream;
import java.time.Duration;
import java.time.LocalDateTime;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Writes a joined ride as tipstream's message: its derived columns, and a linear score. */
final class Prediction {
  private static final Map<String, String> VENDORS = Map.of("CMT", "Creative Mobile Technologies", "VTS", "VeriFone");
  private static final Map<String, String> PAYMENTS =
      Map.of("CRD", "Credit card", "CSH", "Cash", "NOC", "No charge", "DIS", "Dispute", "UNK", "Unknown");
  private static final String[] RATES =
      {null, "Standard rate", "JFK", "Newark", "Nassau or Westchester", "Negotiated fare", "Group ride"};
  private static final String[] PICKUP = calendar("pickup_"), DROPOFF = calendar("dropoff_");

  /** The columns that generated rides leave null, and those of reference data. */
  private static final String NULLS = Stream.concat(
      Stream.of(
          "pickup_location_id", "dropoff_location_id", "trip_type", "improvement_surcharge", "congestion_surcharge",
          "airport_fee", "cbd_congestion_fee", "precipitation", "snow_depth", "snowfall", "max_temperature",
          "min_temperature", "average_wind_speed"),
      Stream.of(
          "borough", "zone", "service_zone", "ctlabel", "borocode", "boroname", "ct2010", "boroct2010", "cdeligibil",
          "ntacode", "ntaname", "puma").flatMap(name -> Stream.of("pickup_" + name, "dropoff_" + name)))
      .map(name -> ",\"" + name + "\":null").collect(Collectors.joining());

  private final boolean omitNulls;
  /** What follows the last column that differs from ride to ride. */
  private final byte[] ending;

  Prediction(boolean omitNulls) {
    this.omitNulls = omitNulls;
    ending = ((omitNulls ? "" : NULLS) + ",\"flags\":[]}").getBytes();
  }

  private static String[] calendar(String prefix) {
    return Stream.of("year", "month", "day", "weekday", "hour").map(prefix::concat).toArray(String[]::new);
  }

  void write(OutputStream bytes, String id, Half ride) throws IOException {
    try (JsonGenerator out = Half.JSON.createGenerator(bytes).disable(JsonGenerator.Feature.AUTO_CLOSE_JSON_CONTENT)) {
      out.writeStartObject();
      out.writeStringField("id", id);
      if (ride.texts[Half.CAB_TYPE] == null) {
        ride.texts[Half.CAB_TYPE] = "yellow";
      }
      for (int i = 0; i < ride.texts.length; i++) {
        writeText(out, Half.TEXTS.get(i), ride.texts[i]);
      }
      for (int i = 0; i < ride.numbers.length; i++) {
        writeNumber(out, Half.NUMBERS.get(i), ride.numbers[i]);
      }
      long seconds = writeDerived(out, ride);
      writeScore(out, ride, seconds);
    }
    bytes.write(ending);
  }

  private long writeDerived(JsonGenerator out, Half ride) throws IOException {
    writeText(out, "vendor_description", VENDORS.get(ride.texts[Half.VENDOR]));
    writeText(out, "rate_description", RATES[(int) ride.numbers[Half.RATE] % RATES.length]);
    writeText(out, "payment_description", PAYMENTS.get(ride.texts[Half.PAYMENT]));
    LocalDateTime pickup = writeCalendar(out, PICKUP, ride.texts[Half.PICKUP]);
    LocalDateTime dropoff = writeCalendar(out, DROPOFF, ride.texts[Half.DROPOFF]);
    long seconds = Duration.between(pickup, dropoff).toSeconds();
    out.writeNumberField("duration_seconds", seconds);
    writeNumber(out, "speed_mph", seconds > 0 ? hundredths(ride.numbers[Half.MILES] / (seconds / 3600.0)) : Double.NaN);
    out.writeBooleanField("replay", false);
    out.writeBooleanField("synthetic", ride.texts[Half.MEDALLION].startsWith("SYNTHETIC"));
    out.writeBooleanField("settled", true);
    out.writeBooleanField("tipped", ride.numbers[Half.TIP] > 0);
    out.writeNumberField("tip_class", tipClass(ride.numbers[Half.TIP]));
    return seconds;
  }

  private static LocalDateTime writeCalendar(JsonGenerator out, String[] names, String text) throws IOException {
    LocalDateTime time = LocalDateTime.of(
        Integer.parseInt(text, 0, 4, 10), Integer.parseInt(text, 5, 7, 10), Integer.parseInt(text, 8, 10, 10),
        Integer.parseInt(text, 11, 13, 10), Integer.parseInt(text, 14, 16, 10), Integer.parseInt(text, 17, 19, 10));
    int[] values = {
        time.getYear(), time.getMonthValue(), time.getDayOfMonth(), time.getDayOfWeek().getValue(), time.getHour()};
    for (int i = 0; i < names.length; i++) {
      out.writeNumberField(names[i], values[i]);
    }
    return time;
  }

  /** The weights are made up: only the cost of scoring counts here. */
  private void writeScore(JsonGenerator out, Half ride, long seconds) throws IOException {
    double[] n = ride.numbers;
    double amount = n[Half.FARE] + n[Half.SURCHARGE] + n[Half.TAX] + n[Half.TOLLS];
    double logOdds = 3.2 - 0.004 * amount + 0.01 * n[Half.MILES] - 0.02 * n[Half.PASSENGERS] - 0.0001 * seconds;
    double ifCard = hundredths(0.1 + 0.17 * amount + 0.02 * n[Half.MILES]);
    boolean cash = "CSH".equals(ride.texts[Half.PAYMENT]);
    writeNumber(out, "tip_probability", cash ? 0 : Math.floor(1e7 / (1 + Math.exp(-logOdds))) / 1e7);
    writeNumber(out, "predicted_tip", cash ? 0 : ifCard);
    writeNumber(out, "tip_if_card", ifCard);
    out.writeNumberField("predicted_class", cash ? 0 : tipClass(ifCard));
    out.writeStringField("model", "linear");
    writeNumber(out, "baseline_tip", hundredths(0.2 * amount));
    writeNumber(out, "amount_before_tip", hundredths(amount));
    writeNumber(out, "expected_tip", cash ? 0 : hundredths(0.95 * ifCard));
    writeNumber(out, "tip_low", hundredths(0.5 * ifCard));
    writeNumber(out, "tip_high", hundredths(1.4 * ifCard));
    out.writeNumberField("revision", 0);
  }

  private void writeText(JsonGenerator out, String name, String value) throws IOException {
    if (value != null || !omitNulls) {
      out.writeStringField(name, value);
    }
  }

  private void writeNumber(JsonGenerator out, String name, double value) throws IOException {
    if (Double.isNaN(value)) {
      writeText(out, name, null);
    } else if (value == (long) value) {
      out.writeNumberField(name, (long) value);
    } else {
      out.writeNumberField(name, value);
    }
  }

  private static double hundredths(double value) {
    return Math.round(value * 100) / 100.0;
  }

  private static int tipClass(double tip) {
    return tip <= 0 ? 0 : tip <= 5 ? 1 : tip <= 10 ? 2 : tip <= 20 ? 3 : 4;
  }
}
