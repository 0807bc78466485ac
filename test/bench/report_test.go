package bench

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// results holds each figure of each run, in the order of first mention.
type results []*figure

type figure struct {
	work, unit string
	values     []float64
}

func (all results) find(work, unit string) *figure {
	for _, f := range all {
		if f.work == work && f.unit == unit {
			return f
		}
	}
	return nil
}

func (all *results) add(work, unit string, value float64) {
	f := all.find(work, unit)
	if f == nil {
		f = &figure{work: work, unit: unit}
		*all = append(*all, f)
	}
	f.values = append(f.values, value)
}

// median sorts the values.
func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (all results) table() string {
	const row = "%-12s %-26s %9s %9s %9s\n"
	table := fmt.Sprintf(row, "WORK", "FIGURE", "MEDIAN", "LEAST", "MOST")
	number := func(v float64) string { return fmt.Sprintf("%.2f", v) }
	for _, f := range all {
		table += fmt.Sprintf(row, f.work, f.unit, number(median(f.values)), number(slices.Min(f.values)), number(slices.Max(f.values)))
	}
	return table
}

// chart draws time and memory against size, side by side, on a ground that suits any page.
func (all results) chart() string {
	return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 280" font-family="sans-serif" font-size="12" fill="#444">` + "\n" +
		`<rect width="800" height="280" fill="#fff"/>` + "\n" +
		all.panel(0, "Seconds until all pairs are ready", curve{"s", "Chandler", "#1f6feb"}, curve{"floor-s", "the floor", "#8c959f"}) +
		all.panel(400, "Peak memory, in MiB", curve{"peak-MiB", "Chandler", "#1f6feb"}) + "</svg>\n"
}

type curve struct{ unit, name, colour string }

// panel scales its axis to the first curve.
func (all results) panel(left int, title string, curves ...curve) string {
	const width, height, top, margin, steps = 300.0, 190.0, 45.0, 55.0, 4
	value := func(size int, c curve) (float64, bool) {
		f := all.find(sizeName(size), c.unit)
		if f == nil {
			return 0, false
		}
		return median(f.values), true
	}
	most := 1.0
	for _, size := range sizes {
		v, _ := value(size, curves[0])
		most = max(most, v)
	}
	digit := math.Pow(10, math.Floor(math.Log10(most/steps)))
	step := digit * math.Ceil(most/steps/digit)
	x := func(size int) float64 { return margin + width*float64(size)/float64(slices.Max(sizes)) }
	y := func(v float64) float64 { return top + height*(1-v/step/steps) }

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<g transform="translate(%d)"><text x="%g" y="24" font-size="14" font-weight="bold">%s</text>`, left, margin, title)
	for i := range steps + 1 {
		v := step * float64(i)
		draw(`<path d="M%g %.1fh%g" stroke="#e3e6ea"/><text x="%g" y="%.1f" text-anchor="end">%.4g</text>`, margin, y(v), width, margin-8, y(v)+4, v)
	}
	for _, size := range sizes {
		draw(`<text x="%.1f" y="%g" text-anchor="middle">%d</text>`, x(size), top+height+18, size)
	}
	draw(`<text x="%g" y="%g" text-anchor="middle">pairs</text>`, margin+width/2, top+height+34)
	for _, c := range curves {
		var points []string
		var last float64
		for _, size := range sizes {
			if v, ok := value(size, c); ok {
				points, last = append(points, fmt.Sprintf("%.1f,%.1f", x(size), y(v))), v
				draw(`<circle cx="%.1f" cy="%.1f" r="3.5" fill="%s"/>`, x(size), y(v), c.colour)
			}
		}
		draw(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`, strings.Join(points, " "), c.colour)
		draw(`<text x="%g" y="%.1f" text-anchor="end" fill="%s">%s</text>`, margin+width-12, y(last)-6, c.colour, c.name)
	}
	draw(`</g>`)
	return svg.String()
}
