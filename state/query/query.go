// Package query runs SQL over the lake, and over any CSV or Parquet file, with
// DuckDB. It is the only part of tipstream that needs cgo.
package query

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
)

// DB is a DuckDB that lives in memory. It is not safe for concurrent use.
type DB struct {
	db       *sql.DB
	scratch  *scratch
	progress func(done, total int64)
}

// Rides is what the view "rides" shows.
type Rides struct {
	// Files are the addresses of Parquet files. With none, the view is empty.
	Files []string
	// Columns are in the view even if some of the files, or all, lack them.
	Columns event.Columns[event.Prediction]
}

// Open starts a database, which has no view of rides if that is nil. The zone is the city whose clocks
// now() and current_date are on, and that a timestamp with no zone is taken to be in.
//
// Files in object stores are copied to the temporary folder, until Close. Progress, which may be nil, is told
// how many of their bytes have come.
func Open(ctx context.Context, rides *Rides, zone string, progress func(done, total int64)) (_ *DB, err error) {
	d := &DB{progress: progress}
	if d.scratch, err = newScratch(); err != nil {
		return nil, err
	}
	if d.db, err = connect(); err != nil {
		d.scratch.remove()
		return nil, err
	}
	d.db.SetMaxOpenConns(1)
	defer func() {
		if err != nil {
			d.Close()
		}
	}()
	// By default DuckDB spills into the working folder, and downloads extensions.
	setUp := "SET temp_directory = " + Literal(d.scratch.dir) + "; SET autoinstall_known_extensions = false;"
	setUp += "SET GLOBAL TimeZone = " + Literal(zone) + ";" // ICU is linked in.
	if rides != nil {
		files, err := d.fetchRides(ctx, rides.Files)
		if err != nil {
			return nil, err
		}
		setUp += "CREATE VIEW rides AS " + ridesOf(files, rides.Columns)
	}
	_, err = d.db.ExecContext(ctx, setUp)
	return d, d.explain(err)
}

// Close frees the database.
func (d *DB) Close() {
	_ = d.db.Close()
	d.scratch.remove()
}

// ridesOf selects every column that is wanted, even from files that predate some.
func ridesOf(files []string, wanted event.Columns[event.Prediction]) string {
	var columns, paths []string
	for _, column := range wanted {
		columns = append(columns, "NULL::"+sqlType(column.Field(new(event.Prediction)))+" AS "+Identifier(column.Name))
	}
	view := "SELECT " + strings.Join(columns, ", ") + " WHERE false"
	if len(files) == 0 {
		return view
	}
	notGlob := strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]")
	for _, file := range files {
		paths = append(paths, Literal(notGlob.Replace(file)))
	}
	// Other writers leave the partitions' columns out of their files.
	return "SELECT * REPLACE (year(pickup_datetime) AS pickup_year, month(pickup_datetime) AS pickup_month) FROM (" + view +
		" UNION ALL BY NAME FROM read_parquet([" + strings.Join(paths, ", ") + "], union_by_name = true, " +
		partitionOptions(files[0]) + "))"
}

// partitionOptions reads columns from the folders of a table that another program has repartitioned.
func partitionOptions(file string) string {
	var types []string
	for name := range table.PartitionValues(file) {
		place := event.PredictionColumns.Index(name)
		if place >= 0 && name != "pickup_year" && name != "pickup_month" {
			field := event.PredictionColumns[place].Field(new(event.Prediction))
			types = append(types, Literal(name)+": "+Literal(sqlType(field)))
		}
	}
	if len(types) == 0 {
		return "hive_partitioning = false"
	}
	return "hive_partitioning = true, hive_types = {" + strings.Join(types, ", ") + "}"
}

func sqlType(value event.Value) string {
	switch value.(type) {
	case *event.Int:
		return "BIGINT"
	case *event.Float:
		return "DOUBLE"
	case *event.Money:
		return "DECIMAL(14,2)"
	case *event.Bool:
		return "BOOLEAN"
	case *event.Time:
		return "TIMESTAMP"
	case *event.Flags:
		return "VARCHAR[]"
	case *event.Attributes:
		return "MAP(VARCHAR, VARCHAR)"
	default:
		return "VARCHAR"
	}
}

// Literal quotes text for SQL.
func Literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// Identifier quotes a name for SQL.
func Identifier(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// Query passes the names of a result's columns to begin, and each row to visit.
// Values are those that encoding/json takes, with exact numbers as json.Number.
func (d *DB) Query(ctx context.Context, statement string, begin func(columns []string) error, visit func(row []any) error) error {
	statement, err := d.localize(ctx, statement)
	if err != nil {
		return err
	}
	rows, err := d.db.QueryContext(ctx, statement)
	if err != nil {
		return d.explain(err)
	}
	defer rows.Close()
	types, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	names, row, targets := make([]string, len(types)), make([]any, len(types)), make([]any, len(types))
	for i, column := range types {
		names[i], targets[i] = column.Name(), &row[i]
	}
	if err := begin(names); err != nil {
		return err
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		for i, value := range row {
			row[i] = plain(value, types[i].DatabaseTypeName())
		}
		if err := visit(row); err != nil {
			return err
		}
	}
	return d.explain(rows.Err())
}

// WriteParquet stores the result of one query in a file on disk.
func (d *DB) WriteParquet(ctx context.Context, statement, path string) (rows int64, err error) {
	if statement, err = d.localize(ctx, statement); err != nil {
		return 0, err
	}
	result, err := d.db.ExecContext(ctx, "COPY (FROM ("+strings.TrimRight(statement, "; \t\r\n")+"\n)) TO "+Literal(path)+" (FORMAT parquet, USE_TMP_FILE false)")
	if err != nil {
		return 0, d.explain(err)
	}
	return result.RowsAffected()
}

// StreamParquet is [DB.WriteParquet] for what is no file on disk.
func (d *DB) StreamParquet(ctx context.Context, statement string, out io.Writer) (rows int64, err error) {
	path := filepath.Join(d.scratch.dir, "result.parquet")
	if rows, err = d.WriteParquet(ctx, statement, path); err != nil {
		return 0, err
	}
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	_, err = io.Copy(out, file)
	return rows, err
}

// Sample returns the SQL that picks one row in every so many, rounded up, from
// each group. A row's lot is a hash of the seed and its id in the lake, or its
// number in a file, so one seed gives one sample. The lake can also be grouped by
// an attribute, as in attributes.garage.
func Sample(file string, every int, by []string, seed uint64) string {
	from, id := "rides", "id"
	if file != "" {
		source := Literal(file)
		// TLC's files have rows that are longer than their header, and blank ones.
		if strings.Contains(strings.ToLower(filepath.Base(file)), ".csv") {
			source = "read_csv(" + source + ", header = true, null_padding = true, strict_mode = false, sample_size = -1)"
		}
		from, id = "(SELECT *, row_number() OVER () AS tipstream_row FROM "+source+")", "tipstream_row"
	}
	keys := []string{"true"}
	for _, column := range by {
		if name, isAttribute := strings.CutPrefix(column, "attributes."); isAttribute && file == "" {
			keys = append(keys, "attributes["+Literal(name)+"]")
		} else {
			keys = append(keys, Identifier(column))
		}
	}
	group := "PARTITION BY " + strings.Join(keys, ", ")
	return fmt.Sprintf(`WITH drawn AS MATERIALIZED (
		SELECT %[2]s FROM %[1]s
		QUALIFY row_number() OVER (%[3]s ORDER BY md5_number('%[4]d:' || %[2]s)) <= ceil(count(*) OVER (%[3]s) / %[5]d)
	) SELECT COLUMNS(name -> name <> 'tipstream_row') FROM %[1]s WHERE %[2]s IN (FROM drawn) ORDER BY %[2]s`, from, id, group, seed, every)
}
