package reference

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/jonas-p/go-shp"
	"github.com/twpayne/go-geom"
	"github.com/twpayne/go-geom/encoding/geojson"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/operators/atlas"
)

// feature is a shape with its attributes, by their folded names.
type feature = atlas.Shape[map[string]string]

func (l *loader) loadShapes(features []feature, err error) error {
	if err != nil {
		return err
	}
	project, err := projectionOf(features)
	if err != nil {
		return err
	}
	if _, ok := features[0].Value["locationid"]; ok {
		return l.loadZones(project, features)
	}
	if _, ok := features[0].Value["boroct2010"]; !ok {
		return errors.New("its shapes have neither the LocationID of taxi zones nor the BoroCT2010 of census tracts")
	}
	tracts := make([]atlas.Shape[event.Tract], len(features))
	for i, f := range features {
		if tracts[i].Rings = f.Rings; err == nil {
			err = setFields(event.TractColumns, &tracts[i].Value, f)
		}
	}
	l.Tracts = atlas.NewShapes(project, tracts)
	return err
}

func (l *loader) loadZones(project atlas.Projection, features []feature) error {
	zones := make([]atlas.Shape[int64], len(features))
	for i, f := range features {
		var row tableRow
		if err := setFields(tableColumns, &row, f); err != nil || !row.id.Valid {
			return fmt.Errorf("shape %d: %w", i+1, cmp.Or(err, error(event.MissingError("LocationID"))))
		}
		zones[i] = atlas.Shape[int64]{Value: row.id.Value, Rings: f.Rings}
		if _, named := l.Zones[row.id.Value]; !named { // The table of zones says more.
			l.Zones[row.id.Value] = row.zone
		}
	}
	l.ZoneShapes = atlas.NewShapes(project, zones)
	return nil
}

func setFields[T any](columns event.Columns[T], into *T, f feature) error {
	for _, column := range columns {
		if err := column.Set(into, []byte(f.Value[decode.Fold(column.Name)])); err != nil {
			return err
		}
	}
	return nil
}

// projectionOf tells degrees from State Plane feet by where New York lies in each.
func projectionOf(features []feature) (atlas.Projection, error) {
	degrees, feet, points := true, true, 0
	for _, f := range features {
		for _, ring := range f.Rings {
			for _, p := range ring {
				degrees = degrees && math.Abs(p.X+74) < 2 && math.Abs(p.Y-41) < 2
				feet = feet && math.Abs(p.X-1e6) < 3e5 && math.Abs(p.Y-2e5) < 3e5
				points++
			}
		}
	}
	switch {
	case points == 0:
		return nil, errors.New("it has no polygons")
	case degrees:
		return atlas.Degrees, nil
	case feet:
		return atlas.StatePlane, nil
	}
	return nil, errors.New("its points are not in New York, as longitude and latitude or as State Plane feet (EPSG:2263)")
}

func readShapefile(files fs.FS, member string) (features []feature, err error) {
	defer func() {
		if cause := recover(); cause != nil { // The library trusts the sizes in a file.
			err = fmt.Errorf("it or its .dbf is damaged: %v", cause)
		}
	}()
	extension := ".dbf"
	if path.Ext(member) == ".SHP" {
		extension = ".DBF"
	}
	shapes, errShapes := fs.ReadFile(files, member)
	attributes, errAttributes := fs.ReadFile(files, strings.TrimSuffix(member, path.Ext(member))+extension)
	if err := cmp.Or(errShapes, errAttributes); err != nil {
		return nil, err
	}
	if !whole(shapes) {
		return nil, errors.New("it is cut off, damaged, or not of polygons")
	}
	reader := shp.SequentialReaderFromExt(io.NopCloser(bytes.NewReader(shapes)), io.NopCloser(bytes.NewReader(attributes)))
	for reader.Next() {
		f := feature{Value: map[string]string{}}
		for i, field := range reader.Fields() {
			f.Value[decode.Fold(field.String())] = strings.Trim(reader.Attribute(i), "\x00")
		}
		if _, shape := reader.Shape(); shape != nil {
			f.Rings = ringsOf(shape)
		}
		features = append(features, f)
	}
	return features, reader.Err()
}

func ringsOf(shape shp.Shape) (rings [][]atlas.Point) {
	polygon, ok := shape.(*shp.Polygon)
	if !ok {
		return nil
	}
	points := make([]atlas.Point, len(polygon.Points))
	for i, p := range polygon.Points {
		points[i] = atlas.Point(p)
	}
	ends := append(polygon.Parts, polygon.NumPoints) //nolint:gocritic // The polygon is ours to spoil.
	for i := range len(ends) - 1 {
		rings = append(rings, points[ends[i]:ends[i+1]])
	}
	return rings
}

// whole checks the sizes in a shapefile, which the library would allocate unseen,
// and its length, since the library takes a cut between shapes for the end.
func whole(file []byte) bool {
	const header, recordHeader, polygonHeader = 100, 8, 44
	if len(file) < header || 2*int(binary.BigEndian.Uint32(file[24:])) != len(file) {
		return false
	}
	for file = file[header:]; len(file) > 0; {
		size := 2 * int(binary.BigEndian.Uint32(file[4:]))
		record := file[recordHeader:][:size]
		count := func(at int) int { return int(binary.LittleEndian.Uint32(record[at:])) }
		if kind := shp.ShapeType(count(0)); kind != shp.NULL && (kind != shp.POLYGON || polygonHeader+4*count(36)+16*count(40) != size) {
			return false
		}
		file = file[recordHeader+size:]
	}
	return true
}

func readGeoJSON(files fs.FS, member string) (features []feature, err error) {
	content, err := fs.ReadFile(files, member)
	if err != nil {
		return nil, err
	}
	var collection geojson.FeatureCollection
	if err := json.Unmarshal(bytes.TrimPrefix(content, []byte("\ufeff")), &collection); err != nil {
		return nil, fmt.Errorf("it is not a GeoJSON feature collection: %w", err)
	}
	for _, in := range collection.Features {
		if in == nil {
			continue
		}
		f := feature{Value: map[string]string{}}
		for name, value := range in.Properties {
			if number, ok := value.(float64); ok {
				value = strconv.FormatFloat(number, 'f', -1, 64)
			}
			f.Value[decode.Fold(name)], _ = value.(string)
		}
		var rings [][]geom.Coord
		switch shape := in.Geometry.(type) {
		case *geom.Polygon:
			rings = shape.Coords()
		case *geom.MultiPolygon:
			rings = slices.Concat(shape.Coords()...)
		}
		for _, ring := range rings {
			points := make([]atlas.Point, len(ring))
			for i, c := range ring {
				points[i] = atlas.Point{X: c.X(), Y: c.Y()}
			}
			f.Rings = append(f.Rings, points)
		}
		features = append(features, f)
	}
	return features, nil
}
