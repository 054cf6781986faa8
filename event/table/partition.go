package table

import (
	"net/url"
	"path/filepath"
	"strings"
)

// nullPartition is the folder of rows whose value is null.
const nullPartition = "__HIVE_DEFAULT_PARTITION__"

// PartitionValues returns the columns that the folders just above a file name,
// as in "pickup_year=2013/pickup_month=1/rides.parquet". A null is "".
func PartitionValues(path string) map[string]string {
	values := map[string]string{}
	for dir := filepath.Dir(path); ; dir = filepath.Dir(dir) {
		column, value, ok := strings.Cut(filepath.Base(dir), "=")
		if _, seen := values[column]; !ok || seen {
			return values
		}
		if unescaped, err := url.PathUnescape(value); err == nil {
			value = unescaped
		}
		if value == nullPartition {
			value = ""
		}
		values[column] = value
	}
}
