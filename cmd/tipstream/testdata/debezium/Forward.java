import com.fasterxml.jackson.databind.ObjectMapper;
import io.apicurio.registry.utils.converter.avro.AvroData;
import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.JsonByteArray;
import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.InputStreamReader;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.Map;
import java.util.Properties;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Runs Debezium's engine with the properties on standard input, and sends its records to Kafka as Kafka Connect would:
 * in JSON, or given a registry, in Avro.
 *
 * <pre>Forward.java KAFKA [REGISTRY]</pre>
 */
public class Forward {
    static KafkaProducer<byte[], byte[]> producer;

    public static void main(String[] args) throws Exception {
        var settings = new Properties();
        settings.load(new InputStreamReader(System.in));
        var bytes = new ByteArraySerializer();
        producer = new KafkaProducer<>(Map.of("bootstrap.servers", args[0]), bytes, bytes);
        if (args.length == 1) {
            DebeziumEngine.create(JsonByteArray.class)
                    .using(settings)
                    .notifying(change -> send(change.destination(), change.key(), change.value()))
                    .build()
                    .run();
        } else {
            DebeziumEngine.create(Connect.class)
                    .using(settings)
                    .notifying(change -> sendAvro(change.value(), args[1]))
                    .build()
                    .run();
        }
        System.exit(1); // The engine runs until it is killed, unless it fails.
    }

    static void send(String topic, byte[] key, byte[] value) {
        producer.send(new ProducerRecord<>(topic, key, value));
    }

    static void sendAvro(SourceRecord change, String registry) {
        send(change.topic(), change.key().toString().getBytes(), toAvro(change, registry));
    }

    static byte[] toAvro(SourceRecord change, String registry) {
        if (change.value() == null) {
            return null;
        }
        var mapping = new AvroData(10);
        var schema = mapping.fromConnectSchema(change.valueSchema());
        var bytes = new ByteArrayOutputStream();
        try (var out = new DataOutputStream(bytes)) {
            out.writeByte(0);
            out.writeInt(register(registry + "/subjects/" + change.topic() + "-value/versions", schema));
            var value = mapping.fromConnectData(change.valueSchema(), change.value());
            new GenericDatumWriter<>(schema).write(value, EncoderFactory.get().directBinaryEncoder(out, null));
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
        return bytes.toByteArray();
    }

    static int register(String url, Schema schema) throws Exception {
        var json = new ObjectMapper();
        var request = HttpRequest.newBuilder(URI.create(url))
                .header("Authorization", "Bearer hunter2")
                .POST(HttpRequest.BodyPublishers.ofString(json.writeValueAsString(Map.of("schema", schema.toString()))))
                .build();
        var response = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
        return json.readTree(response.body()).get("id").asInt();
    }
}
