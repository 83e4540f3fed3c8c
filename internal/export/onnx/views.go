package onnx

import (
	"errors"
	"slices"
)

// maxViewPlaces bounds the indexes that a view becomes.
const maxViewPlaces = 1 << 24

var errLargeView = errors.New("moves too many values")

// placesOf returns all that a view lists for so many rows.
func placesOf(view []dim, rows int) []int {
	places := []int{view[0].at(rows)}
	for axis := range slices.Chunk(view[1:], 2) {
		next := make([]int, 0, len(places)*axis[0].at(rows))
		for _, place := range places {
			for i := range axis[0].at(rows) {
				next = append(next, place+i*axis[1].at(rows))
			}
		}
		places = next
	}
	return places
}

// viewPlaces returns the places in a row of the matrix within, for each value in a row of listed. The view must give
// the same ones in every row.
func viewPlaces(view []dim, listed, within matrix) (first []int, _ error) {
	if listed.width > maxViewPlaces {
		return nil, errLargeView
	} else if listed.fixed && !within.fixed {
		return nil, errMixesRows
	}
	for _, rows := range trialRows {
		places := placesOf(view, rows)
		if len(places) != listed.size(rows) {
			return nil, errMixesRows
		} else if first == nil {
			first = places[:listed.width]
		}
		for i, place := range places {
			if !within.fixed {
				place -= i / listed.width * within.width
			}
			if place != first[i%listed.width] || place >= within.width {
				return nil, errMixesRows
			}
		}
	}
	return first, nil
}

// gather reads a matrix through a view. A view of an initializer is another initializer.
func (g *Graph) gather(view []dim, out, in matrix) (value, error) {
	grows := slices.ContainsFunc(view, func(d dim) bool { return d.perRow != 0 })
	if from := g.floats(in.value); from != nil && !grows {
		values := make([]float32, out.width)
		for i, place := range placesOf(view, 0) {
			values[i] = from[place]
		}
		return shaped(g, values, 1, out.width), nil
	}
	places, err := viewPlaces(view, out, in)
	if err != nil {
		return "", err
	}
	v := g.columns(in.value, places)
	if in.fixed && !out.fixed {
		v = g.perRow(v)
	}
	return v, nil
}

// reduce sends each input through its view, and combines the values that meet. neutral changes no result.
func (g *Graph) reduce(kind string, neutral float32, views [][]dim, out matrix, in []matrix) (value, error) {
	if out.width > maxViewPlaces {
		return "", errLargeView
	}
	sources, width, most := make([][]int, out.width), 0, 0
	for i, view := range views {
		places, err := viewPlaces(view, in[i], out)
		if err != nil {
			return "", err
		} else if in[i].fixed != out.fixed {
			return "", errMixesRows
		}
		for _, place := range places {
			sources[place], width = append(sources[place], width), width+1
			most = max(most, len(sources[place]))
		}
	}
	if most*out.width > maxViewPlaces {
		return "", errLargeView
	}
	var places []int
	for layer := range most {
		for _, list := range sources {
			if places = append(places, width); layer < len(list) {
				places[len(places)-1] = list[layer]
			}
		}
	}
	v := g.join(in...).value
	if len(places) > width {
		v = g.op("Pad", v, g.ints(0, 0, 0, 1), g.float(neutral))
	}
	if v = g.columns(v, places); most > 1 {
		v = g.opWith(kind, attributes{"keepdims": 0}, g.reshape(v, -1, most, out.width), g.ints(1))
	}
	return v, nil
}
