import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.StreamWriteFeature;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A trip or a fare: parsed with no reflection, and stored in a compact form. */
public class Half {
  static final JsonFactory JSON = JsonFactory.builder()
      .enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER).enable(StreamWriteFeature.USE_FAST_DOUBLE_WRITER).build();

  static final List<String> TEXTS = List.of(
      "medallion", "hack_license", "pickup_datetime", "dropoff_datetime", "vendor_id", "store_and_fwd_flag", "cab_type", "payment_type");
  static final int MEDALLION = 0, LICENSE = 1, PICKUP = 2, DROPOFF = 3, VENDOR = 4, CAB_TYPE = 6, PAYMENT = 7;

  static final List<String> NUMBERS = List.of(
      "rate_code", "passenger_count", "trip_distance", "fare_amount", "surcharge", "mta_tax", "tolls_amount", "tip_amount",
      "trip_time_in_secs", "pickup_longitude", "pickup_latitude", "dropoff_longitude", "dropoff_latitude", "total_amount");
  static final int RATE = 0, PASSENGERS = 1, MILES = 2, FARE = 3, SURCHARGE = 4, TAX = 5, TOLLS = 6, TIP = 7;

  /** A field's place in texts, or the complement of its place in numbers. */
  private static final Map<String, Integer> PLACES = new HashMap<>();

  static {
    TEXTS.forEach(name -> PLACES.put(name, TEXTS.indexOf(name)));
    NUMBERS.forEach(name -> PLACES.put(name, ~NUMBERS.indexOf(name)));
  }

  final String[] texts = new String[TEXTS.size()];
  final double[] numbers = new double[NUMBERS.size()]; // NaN for null

  void parse(byte[] json) throws IOException {
    Arrays.fill(texts, null);
    Arrays.fill(numbers, Double.NaN);
    try (JsonParser in = JSON.createParser(json)) {
      in.nextToken();
      for (String name; (name = in.nextFieldName()) != null; ) {
        Integer place = PLACES.get(name);
        if (in.nextToken() == JsonToken.VALUE_NULL || place == null) {
          in.skipChildren();
        } else if (place >= 0) {
          texts[place] = in.getText();
        } else {
          numbers[~place] = in.getValueAsDouble();
        }
      }
    }
  }

  boolean isFare() {
    return !Double.isNaN(numbers[FARE]);
  }

  /** The text whose hash is the ride's id. */
  String key() {
    return texts[MEDALLION].length() + ":" + texts[MEDALLION] + "|" + texts[LICENSE] + "|" + texts[PICKUP];
  }

  void writeTo(DataOutput out) throws IOException {
    for (int i = 0; i < texts.length; i++) {
      if (texts[i] != null) {
        out.writeByte(i + 1);
        out.writeUTF(texts[i]);
      }
    }
    for (int i = 0; i < numbers.length; i++) {
      if (!Double.isNaN(numbers[i])) {
        out.writeByte(~i);
        out.writeDouble(numbers[i]);
      }
    }
    out.writeByte(0);
  }

  void readFrom(DataInput in) throws IOException {
    Arrays.fill(texts, null);
    Arrays.fill(numbers, Double.NaN);
    for (int tag; (tag = in.readByte()) != 0; ) {
      if (tag > 0) {
        texts[tag - 1] = in.readUTF();
      } else {
        numbers[~tag] = in.readDouble();
      }
    }
  }

  /** Adds the fields of the other half, which makes this one a ride. */
  void absorb(Half other) {
    for (int i = 0; i < texts.length; i++) {
      texts[i] = texts[i] == null ? other.texts[i] : texts[i];
    }
    for (int i = 0; i < numbers.length; i++) {
      numbers[i] = Double.isNaN(numbers[i]) ? other.numbers[i] : numbers[i];
    }
  }
}
