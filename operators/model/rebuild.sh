#!/usr/bin/env bash
# Trains the built-in model: operators/model/rebuild.sh DATA [FLAG...]
# DATA is the folder of public records that docs/models.md lists.
set -euo pipefail
data=$1
shift

# Only a few small samples have coordinates, so those would mostly name the sample.
features=amount_before_tip,fare_amount,surcharge,mta_tax,tolls_amount,improvement_surcharge,congestion_surcharge
features+=,airport_fee,fare_share,surcharge_share,vendor_id,rate_code,cab_type,trip_distance,duration_seconds,speed_mph
features+=,passenger_count,pickup_hour,pickup_weekday,pickup_location_id,dropoff_location_id,calendar_year

# The sample of January 2009 marks its local times as UTC.
go run ./cmd/tipstream train "$data"/history/{green,yellow} "$data"/2013/{trip_data_1,trip_fare_1,debs_sorted_data}.csv \
	"$data"/tlc/{*.csv,green_*.parquet,monthly} --reference "$data/reference" --features "$features" \
	--times wall --max-rides 5000000 --test-share 0 --rejects "$(mktemp -d)/rejects.jsonl" \
	--model-name builtin --out operators/model/builtin.json "$@"
