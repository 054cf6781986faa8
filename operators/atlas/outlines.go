package atlas

import "math"

// Outlines returns the shapes for drawing: in metres east and north of the middle of
// New York, and without the points that lie within a tolerance of the one before.
func (s *Shapes[T]) Outlines(toleranceMetres float64) (outlines []Shape[T]) {
	if s == nil {
		return nil
	}
	const (
		longitude, latitude, step = -74, 40.7, 0.01
		metresEast, metresNorth   = 845, 1110 // in a step from there
	)
	origin := s.project(longitude, latitude)
	east := metresEast / (s.project(longitude+step, latitude).X - origin.X)
	north := metresNorth / (s.project(longitude, latitude+step).Y - origin.Y)
	for _, shape := range s.shapes {
		outline := Shape[T]{Value: shape.Value}
		for _, ring := range shape.Rings {
			var kept []Point
			for _, p := range ring {
				p = Point{math.Round((p.X - origin.X) * east), math.Round((p.Y - origin.Y) * north)}
				if len(kept) == 0 || math.Hypot(p.X-kept[len(kept)-1].X, p.Y-kept[len(kept)-1].Y) > toleranceMetres {
					kept = append(kept, p)
				}
			}
			if len(kept) > 2 {
				outline.Rings = append(outline.Rings, kept)
			}
		}
		outlines = append(outlines, outline)
	}
	return outlines
}
