package reference_test

import (
	"archive/zip"
	"bytes"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/jonas-p/go-shp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/ingest/reference"
	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/operators/atlas"
)

func rideAt(a *atlas.Atlas, longitude, latitude float64) (p event.Prediction) {
	p.Trip.Pickup = event.Wall(time.Date(2013, 1, 1, 23, 59, 59, 0, time.UTC))
	p.Trip.PickupLongitude, p.Trip.PickupLatitude, p.Trip.DropoffLocationID = event.FloatOf(longitude), event.FloatOf(latitude), event.IntOf(3)
	a.Locate(&p)
	return p
}

// writeTracts writes a square of 2,000 feet around 74°W, 40°45'N, in State Plane.
func writeTracts(t *testing.T, dir string) {
	writer, err := shp.Create(filepath.Join(dir, "tracts.shp"), shp.POLYGON)
	require.NoError(t, err)
	require.NoError(t, writer.SetFields([]shp.Field{shp.StringField("BoroCT2010", 7), shp.StringField("NTAName", 20)}))
	square := shp.Polygon(*shp.NewPolyLine([][]shp.Point{{{X: 983250, Y: 211500}, {X: 983250, Y: 213500}, {X: 985250, Y: 213500}, {X: 985250, Y: 211500}}}))
	writer.Write(&square)
	require.NoError(t, writer.WriteAttribute(0, 0, "1009700"))
	require.NoError(t, writer.WriteAttribute(0, 1, "Chelsea"))
	writer.Close()
	require.NoError(t, os.Rename(filepath.Join(dir, "tractsdbf"), filepath.Join(dir, "tracts.dbf"))) // The library drops the dot.
}

func zipOf(t *testing.T, dir string) []byte {
	var b bytes.Buffer
	archive := zip.NewWriter(&b)
	require.NoError(t, archive.AddFS(os.DirFS(dir)))
	require.NoError(t, archive.Close())
	return b.Bytes()
}

func TestLookups(t *testing.T) {
	plain, zipped := fixture.Reference(t), t.TempDir()
	writeTracts(t, plain)
	require.NoError(t, os.WriteFile(filepath.Join(zipped, "ALL.ZIP"), zipOf(t, plain), 0o600))
	for _, dir := range []string{plain, zipped} {
		a, err := reference.Load(t.Context(), dir)
		require.NoError(t, err)
		assert.Empty(t, reference.Missing(a))
		p := rideAt(a, -74, 40.75)
		assert.Equal(t, event.End{Zone: event.Zone{Borough: "Manhattan", Name: "Midtown", ServiceZone: "Yellow Zone"}, Tract: event.Tract{BoroughAndCode: "1009700", Neighbourhood: "Chelsea"}}, p.From)
		assert.Equal(t, "Airport", p.To.Zone.Name)
		f := event.FloatOf
		assert.Equal(t, event.Weather{Precipitation: f(0.25), SnowDepth: f(2), Snowfall: f(1.5), MaxTemperature: f(40), MinTemperature: f(26), Wind: f(6.5)}, p.Weather)

		assert.Equal(t, event.IntOf(2), rideAt(a, -73.97, 40.775).Trip.PickupLocationID, "in the hole")
		assert.Equal(t, event.IntOf(3), rideAt(a, -73.87, 40.77).Trip.PickupLocationID, "on the second island")
		assert.Empty(t, rideAt(a, -74.004, 40.75).From.Tract, "1,100 feet west")
		for _, nowhere := range [][2]float64{{0, 0}, {-73.85, 40.7}, {-74, 400.75}, {-74, 90}, {-9e9, -9e9}} {
			assert.Empty(t, rideAt(a, nowhere[0], nowhere[1]).From, nowhere)
		}
	}
}

func TestDamagedFilesAreNamed(t *testing.T) {
	shapes := t.TempDir()
	writeTracts(t, shapes)
	shapefile, err := os.ReadFile(filepath.Join(shapes, "tracts.shp"))
	require.NoError(t, err)
	huge := bytes.Clone(shapefile)
	copy(huge[100+8+40:], "\xff\xff\xff\x7f")
	for _, c := range [][3]string{
		{"tracts.shp", string(shapefile[:100]), "cut off"},
		{"tracts.shp", string(huge), "damaged"},
		{"tracts.dbf", "short", "damaged"},
		{"more.zip", string(zipOf(t, shapes)[:200]), "not a valid zip"},
		{"zones.geojson", `{"type":"FeatureCollection","features":[`, "not a GeoJSON"},
		{"zones.geojson", `{"type":"FeatureCollection","features":[]}`, "no polygons"},
		{"zones.csv", "LocationID,Borough\none,Queens\n", `line 2: LocationID: "one" is not a number`},
		{"weather.csv", "<html>Not found</html>", "neither the LocationID"},
		{"weather.csv", "DATE,PRCP,TMAX\n2013-01-01,0,40\n2013-01-02,0", "line 3: 2 fields"},
		{"weather.csv", "DATE,PRCP,TMAX\n2013-07-01,0,29.4\n", "is not °F"},
		{"weather.csv", "DATE,PRCP,TMAX\n2013-01-01,2.5,4.4\n", "is not °F"},
		{"weather2.csv", "DATE,PRCP\n2013-01-01,0.5\n", "comes twice"},
		{"zones.geojson", `{"type":"FeatureCollection","features":[{"type":"Feature","geometry":{"type":"Polygon","coordinates":[[[40,-74],[41,-74],[41,-73]]]}}]}`, "not in New York"},
		{"zones.csv", "LocationID,Borough\n1,Queens\n", "has 1 rows, and there are shapes of 3"},
	} {
		dir := fixture.Reference(t)
		writeTracts(t, dir)
		require.NoError(t, os.WriteFile(filepath.Join(dir, c[0]), []byte(c[1]), 0o600))
		_, err := reference.Load(t.Context(), dir)
		assert.ErrorContains(t, err, c[0][:4])
		assert.ErrorContains(t, err, c[2])
	}
}

func TestAGapInTheWeatherIsNull(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "w.csv"), []byte("DATE,PRCP,TMAX,TMIN\n2013-01-01,-9999,-9999,26\n1917-12-30,0,2,-13\n"), 0o600))
	a, err := reference.Load(t.Context(), dir)
	require.NoError(t, err)
	assert.Equal(t, event.Weather{MinTemperature: event.FloatOf(26)}, rideAt(a, 0, 0).Weather)
}

func TestFetchKeepsOnlyWhatLoads(t *testing.T) {
	files := map[string]string{"/taxi_zone_lookup.csv": "LocationID,Borough\n3,Queens\n", "/taxi_zones.zip": string(zipOf(t, fixture.Reference(t))), "/central_park_weather.csv": "LocationID,Borough\n3,Queens\n"}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write([]byte(files[r.URL.Path])) }))
	defer server.Close()
	dir := filepath.Join(t.TempDir(), "new")
	fetched, err := reference.Fetch(t.Context(), dir, server.URL, func(ingest.Progress) {})
	assert.Equal(t, []string{"taxi_zone_lookup.csv", "taxi_zones.zip"}, fetched)
	require.ErrorContains(t, err, "central_park_weather.csv sent something else")
	a, err := reference.Load(t.Context(), dir)
	require.NoError(t, err)
	assert.Equal(t, []string{"census tracts"}, reference.Missing(a))
}

func BenchmarkLookup(b *testing.B) {
	a, err := reference.Load(b.Context(), fixture.Shared(b, "data/reference"))
	require.NoError(b, err)
	random, points := rand.New(rand.NewPCG(1, 1)), make([][2]float64, 1<<16)
	for i := range points {
		points[i] = [2]float64{-73.97 + 0.03*random.NormFloat64(), 40.75 + 0.03*random.NormFloat64()}
	}
	for name, find := range map[string]func(longitude, latitude float64){
		"zone":  func(longitude, latitude float64) { a.ZoneShapes.Find(longitude, latitude) },
		"tract": func(longitude, latitude float64) { a.Tracts.Find(longitude, latitude) },
	} {
		b.Run(name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				find(points[i%len(points)][0], points[i%len(points)][1])
			}
		})
	}
}
