package atlas

import "math"

// Point is a position on a map's plane.
type Point struct{ X, Y float64 }

// Shape is an area with a value. A point is inside it if it is inside an odd
// number of its rings, which covers islands and holes alike.
type Shape[T any] struct {
	Value T
	Rings [][]Point
}

// Shapes finds the shape that holds a position.
//
// The map is cut into thin bands from south to north. A lookup casts a ray along
// one band, and so tests only the few edges that each nearby shape has there.
type Shapes[T any] struct {
	project      Projection
	shapes       []Shape[T]
	south, scale float64 // a band's number is (y - south) * scale
	bands        [][]span
}

// span is the part of one shape that touches one band.
type span struct {
	west, east float64
	shape      int
	edges      [][2]Point
}

const bandCount = 2048

// NewShapes indexes shapes whose points lie on a projection's plane.
func NewShapes[T any](project Projection, shapes []Shape[T]) *Shapes[T] {
	s := &Shapes[T]{project: project, shapes: shapes, south: math.Inf(1), bands: make([][]span, bandCount+1)}
	north := math.Inf(-1)
	for _, shape := range shapes {
		for _, ring := range shape.Rings {
			for _, p := range ring {
				s.south, north = min(s.south, p.Y), max(north, p.Y)
			}
		}
	}
	s.scale = bandCount / (north - s.south)
	for number, shape := range shapes {
		for _, ring := range shape.Rings {
			for i, from := range ring {
				s.addEdge(number, from, ring[(i+1)%len(ring)])
			}
		}
	}
	return s
}

func (s *Shapes[T]) addEdge(shape int, from, to Point) {
	if from.Y == to.Y {
		return // No ray crosses it.
	}
	if from.Y > to.Y {
		from, to = to, from
	}
	for band := int((from.Y - s.south) * s.scale); band <= int((to.Y-s.south)*s.scale); band++ {
		spans := &s.bands[band]
		if len(*spans) == 0 || (*spans)[len(*spans)-1].shape != shape {
			*spans = append(*spans, span{west: from.X, east: from.X, shape: shape})
		}
		last := &(*spans)[len(*spans)-1]
		last.west, last.east = min(last.west, from.X, to.X), max(last.east, from.X, to.X)
		last.edges = append(last.edges, [2]Point{from, to})
	}
}

// Find returns the value of the first shape that holds a position, or nil. A nil
// index holds nothing.
func (s *Shapes[T]) Find(longitude, latitude float64) *T {
	if s == nil {
		return nil
	}
	p := s.project(longitude, latitude)
	band := (p.Y - s.south) * s.scale
	if !(band >= 0 && band <= bandCount) { // or NaN
		return nil
	}
	for i := range s.bands[int(band)] {
		if span := &s.bands[int(band)][i]; span.west <= p.X && p.X <= span.east && span.holds(p) {
			return &s.shapes[span.shape].Value
		}
	}
	return nil
}

func (s *span) holds(p Point) (inside bool) {
	for _, edge := range s.edges {
		low, high := edge[0], edge[1]
		if low.Y <= p.Y && p.Y < high.Y && (p.X-low.X)*(high.Y-low.Y) < (high.X-low.X)*(p.Y-low.Y) {
			inside = !inside
		}
	}
	return inside
}
