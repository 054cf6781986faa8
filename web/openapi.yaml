openapi: 3.0.3
info:
  title: tipstream
  version: "1"
  description: >-
    Every worker serves this at --http. If it has an API key, all but the probes need it.
    On loopback, a foreign Host or Origin header gets 403.
security: [{}, { key: [] }]
paths:
  /v1/predict:
    post:
      summary: Predict the tip of one ride, or of each in a list
      description: Nothing is stored or counted. The body may have 1 MiB.
      parameters:
        - { name: explain, in: query, description: Add an explanation to each prediction, schema: { type: boolean, default: false } }
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - $ref: "#/components/schemas/Ride"
                - { type: array, items: { $ref: "#/components/schemas/Ride" } }
            example: { fare_amount: 14.5, trip_distance: 3.2 }
      responses:
        "200":
          description: A prediction, or a list in the same order
          content:
            application/json:
              schema:
                oneOf:
                  - $ref: "#/components/schemas/Prediction"
                  - { type: array, items: { $ref: "#/components/schemas/Prediction" } }
        "400": &problem { $ref: "#/components/responses/Problem" }
        "408": *problem
        "413": *problem
        <<: &refusals { "401": *problem, "403": *problem, "503": *problem }
  /v1/status:
    get:
      summary: The state of the whole pipeline
      responses:
        "200":
          description: What "tipstream status" prints
          content: { application/json: { schema: { $ref: "#/components/schemas/Status" } } }
        <<: *refusals
  /v1/history:
    get:
      summary: The counts of each second in the last ten minutes
      parameters:
        - { name: after, in: query, description: Only samples with a later time, schema: { type: integer, minimum: 0 } }
      responses:
        "200":
          description: Oldest first. The latencies are this worker's, since the sample before.
          content:
            application/json:
              schema:
                <<: &closed { type: object, additionalProperties: false }
                required: [pipeline, worker, samples]
                properties:
                  pipeline: &string { type: string }
                  worker: *string
                  samples:
                    type: array
                    items:
                      <<: *closed
                      properties:
                        time: { type: integer, description: Milliseconds since 1970 }
                        trips: &count { type: integer }
                        fares: *count
                        predictions: *count
                        settled: *count
                        rejects: *count
                        lag: *count
                        latency_p50_ms: { type: number, nullable: true }
                        latency_p99_ms: { type: number, nullable: true }
        "400": *problem
        <<: *refusals
  /v1/reports:
    get:
      summary: The list of reports
      responses:
        "200":
          description: Keys are the columns that a report groups by
          content:
            application/json:
              schema:
                type: array
                items:
                  <<: *closed
                  properties: { name: *string, about: *string, keys: &strings { type: array, items: *string } }
        <<: *refusals
  /v1/reports/{name}:
    get:
      summary: One report
      parameters:
        - { name: name, in: path, required: true, schema: *string }
        - { name: min, in: query, description: Only groups with more trips, schema: { type: integer, minimum: 0 } }
        - { name: format, in: query, schema: { type: string, enum: [json, csv], default: json } }
      responses:
        "200":
          description: If a worker did not answer, as_of is the time of the checkpoint that stands in
          content:
            application/json:
              schema:
                <<: *closed
                required: [columns, rows]
                properties:
                  columns: *strings
                  rows: { type: array, items: { type: array, items: { nullable: true } } }
                  as_of: &instant { type: string, format: date-time }
            text/csv: { schema: *string }
        "400": *problem
        "404": *problem
        <<: *refusals
  /v1/rides:
    get:
      summary: Up to twelve of the latest rides
      parameters:
        - { name: medallion, in: query, description: Only this cab's, schema: *string }
      responses:
        "200":
          description: Newest first. A ride is there once, as it was last predicted, settled or revised
          content: { application/json: { schema: { type: array, items: { $ref: "#/components/schemas/Prediction" } } } }
        "400": *problem
        <<: *refusals
  /v1/rides/{id}:
    get:
      summary: A remembered ride as it stands
      parameters:
        - { name: id, in: path, required: true, description: 32 hex digits, schema: *string }
      responses:
        "200":
          description: The ride at its last revision, or the trip or fare that is waiting. A forgotten ride has neither.
          content:
            application/json:
              schema:
                <<: *closed
                required: [id, stage]
                properties:
                  id: *string
                  stage: { type: string, enum: [waiting, open, settled, forgotten] }
                  ride: { $ref: "#/components/schemas/Prediction" }
                  waiting:
                    type: array
                    items:
                      <<: *closed
                      properties:
                        half: { type: string, enum: [trip, fare] }
                        since: *instant
                        partition: { type: integer }
                        offset: { type: integer }
                        record: { type: object }
        "400": *problem
        "404": *problem
        <<: *refusals
  /v1/rejects:
    get:
      summary: Up to twelve of the latest rejects
      responses:
        "200":
          description: Newest first, with each record cut at 1,000 bytes
          content:
            application/json:
              schema:
                type: array
                items:
                  <<: *closed
                  properties:
                    reason: { type: string, enum: [malformed, duplicate, unmatched] }
                    detail: *string
                    topic: *string
                    partition: *count
                    offset: { type: integer, description: Negative if the record was of a topic that has since been replaced. }
                    record: *string
                    record_base64: { type: string, format: byte }
                    truncated: { type: boolean }
        <<: *refusals
  /v1/zones:
    get:
      summary: The outlines of the taxi zones, if the worker has them
      responses:
        "200":
          description: A path is SVG's, in metres east and south of 74°W, 40.7°N
          content:
            application/json:
              schema:
                type: array
                items:
                  <<: *closed
                  properties: { location_id: *count, zone: *string, path: *string }
        <<: *refusals
  /metrics:
    get:
      summary: Metrics for Prometheus
      responses:
        "200":
          description: Its text format
          content: { text/plain: { schema: *string } }
        <<: *refusals
  /healthz:
    get:
      summary: Whether the process is alive
      security: []
      responses:
        "200": &fine
          description: It is
          content: { application/json: { schema: { <<: *closed, properties: { ok: { type: boolean } } } } }
        "403": *problem
  /readyz:
    get:
      summary: Whether the worker has recovered its shards, and both brokers answer
      security: []
      responses:
        "200": *fine
        "403": *problem
        "503": *problem
components:
  securitySchemes:
    key: { type: http, scheme: bearer }
  responses:
    Problem:
      description: What is wrong, with the name of the field if it is one
      content: { application/json: { schema: { <<: *closed, required: [error], properties: { error: *string } } } }
  schemas:
    Ride:
      type: object
      description: The fields of a trip and of its fare, under these or their other usual names. Others are ignored, and a number may come as a string.
      required: [fare_amount]
      properties: &ride
        medallion: &text { type: string, nullable: true }
        hack_license: *text
        pickup_datetime: &time { type: string, nullable: true, description: "The city's wall clock, as 2013-01-01 15:11:48" }
        vendor_id: *text
        rate_code: &integer { type: integer, nullable: true }
        store_and_fwd_flag: *text
        dropoff_datetime: *time
        passenger_count: *integer
        trip_time_in_secs: *integer
        trip_distance: &number { type: number, nullable: true }
        pickup_longitude: *number
        pickup_latitude: *number
        dropoff_longitude: *number
        dropoff_latitude: *number
        pickup_location_id: *integer
        dropoff_location_id: *integer
        cab_type: *text
        trip_type: *integer
        payment_type: *text
        fare_amount: &dollars { type: number, nullable: true, description: In dollars }
        surcharge: *dollars
        mta_tax: *dollars
        tolls_amount: *dollars
        improvement_surcharge: *dollars
        congestion_surcharge: *dollars
        airport_fee: *dollars
        cbd_congestion_fee: *dollars
        tip_amount: *dollars
        total_amount: *dollars
    Prediction:
      <<: *closed
      description: Every field but explanation is always there. The id is null unless the ride has a medallion, a licence and a pickup time.
      properties:
        id: *text
        <<: *ride
        vendor_description: *text
        rate_description: *text
        payment_description: *text
        duration_seconds: *integer
        speed_mph: *number
        pickup_year: *integer
        pickup_month: *integer
        pickup_day: *integer
        pickup_weekday: *integer
        pickup_hour: *integer
        pickup_borough: *text
        pickup_zone: *text
        pickup_service_zone: *text
        pickup_ctlabel: *text
        pickup_borocode: *text
        pickup_boroname: *text
        pickup_ct2010: *text
        pickup_boroct2010: *text
        pickup_cdeligibil: *text
        pickup_ntacode: *text
        pickup_ntaname: *text
        pickup_puma: *text
        dropoff_year: *integer
        dropoff_month: *integer
        dropoff_day: *integer
        dropoff_weekday: *integer
        dropoff_hour: *integer
        dropoff_borough: *text
        dropoff_zone: *text
        dropoff_service_zone: *text
        dropoff_ctlabel: *text
        dropoff_borocode: *text
        dropoff_boroname: *text
        dropoff_ct2010: *text
        dropoff_boroct2010: *text
        dropoff_cdeligibil: *text
        dropoff_ntacode: *text
        dropoff_ntaname: *text
        dropoff_puma: *text
        precipitation: *number
        snow_depth: *number
        snowfall: *number
        max_temperature: *number
        min_temperature: *number
        average_wind_speed: *number
        flags: { type: array, items: { type: string } }
        replay: &boolean { type: boolean, nullable: true }
        synthetic: *boolean
        settled: *boolean
        tip_probability: *number
        predicted_tip: *dollars
        tip_if_card: *dollars
        predicted_class: *integer
        model: *text
        baseline_tip: *dollars
        tipped: *boolean
        tip_class: *integer
        amount_before_tip: *dollars
        expected_tip: *dollars
        tip_low: *dollars
        tip_high: *dollars
        revision:
          <<: *integer
          description: 0 in a prediction, then 1, 2, … as later records change the ride. Null in older output.
        ride_id: { type: string, description: Only where the pipeline file has join_on. }
        attributes:
          type: object
          description: Only where the pipeline file asks for any.
          additionalProperties: *string
        explanation:
          type: array
          description: Only with explain=true. Up to five features, with the largest effect first.
          items:
            <<: *closed
            required: [feature, value, effect]
            properties:
              feature: *string
              value: { oneOf: [{ type: number }, { type: string }] }
              effect: { type: number, description: The dollars by which it raised the tip }
    Status:
      <<: *closed
      required:
        [trips, fares, predictions, settled, lag, recent_rejects, incidents, model, accuracy, recent_accuracy, learner,
         remembered, shards, replays, lake, sinks]
      properties:
        trips: &account
          <<: *closed
          properties:
            read: *count
            joined: *count
            settling: *count
            revising: *count
            malformed: *count
            duplicate: *count
            unmatched: *count
            waiting: *count
            skipped: *count
            misplaced: *count
        fares: *account
        predictions: *count
        settled: *count
        lag: *count
        dropped_messages: { type: integer, description: Messages that have gone from the start of the output stream. }
        remembered:
          <<: *closed
          description: Settled rides that can be revised, ids of older ones from files, and the size of all the state.
          properties: { rides: *count, ids: *count, bytes: *count, forgotten_early: *count, forgotten_ids: *count }
        recent_rejects:
          <<: *closed
          description: Of each shard's last 1,000 to 2,000 records. They are many if they are a fifth, and 20 or more.
          properties: { read: *count, rejected: *count, commonest_cause: *string, many: { type: boolean } }
        unused_fields: { <<: *closed, properties: { trips: *strings, fares: *strings } }
        incidents:
          <<: *closed
          description: The times that data was skipped or made again, or a change was accepted.
          properties:
            format: *count
            count: *count
            latest: { type: array, items: { <<: *closed, properties: { time: *instant, what: *string } } }
        model: *string
        accuracy:
          type: array
          description: Of each model that has served. The learner's versions share the name learned-*.
          items: &accuracy
            <<: *closed
            properties:
              model: *string
              rides: *count
              synthetic: *count
              error_cents: *count
              baseline_error_cents: *count
              right_class: *count
              mae: { type: number }
              baseline_mae: { type: number }
        recent_accuracy: *accuracy
        learner:
          <<: *closed
          nullable: true
          properties: { format: *count, learns: *string, rides: *count, skipped_messages: *count, paused: *string }
        shards:
          type: array
          items:
            <<: *closed
            properties:
              shard: *count
              worker: *string
              checkpoint: *instant
              state_bytes: *count
              uploaded_bytes: *count
              paused: *string
        replays:
          type: array
          items:
            type: object
            properties:
              id: *string
              files: { type: array, items: { type: object, properties: { name: *string } } }
              trips: *count
              fares: *count
              rejected: *count
              sent: *count
              started: *instant
              finished: *instant
              rides: { <<: *closed, properties: { new: *count, known: *count, differing_records: *count } }
        lake:
          <<: *closed
          nullable: true
          properties:
            format: *count
            path: *string
            version: { type: integer }
            rides: *count
            stream: *string
            sequence: *count
            set_aside: *count
            revisions_left_out: *count
            gap: { type: boolean }
            paused: *string
        sinks:
          type: array
          description: The lake, which is named "lake", and the other sinks, by their addresses without secrets.
          items:
            <<: *closed
            required: [name, lag]
            properties: { name: *string, lag: *count, paused: *string }
