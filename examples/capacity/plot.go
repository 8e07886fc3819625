package main

import (
	"bytes"
	"image/color"
	"os"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	vgdraw "gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

// Colours of Okabe and Ito, which colour-blind readers can tell apart.
var (
	blue   = color.RGBA{0x00, 0x72, 0xb2, 0xff}
	green  = color.RGBA{0x00, 0x9e, 0x73, 0xff}
	orange = color.RGBA{0xd5, 0x5e, 0x00, 0xff}
)

// A rate is taken over so many samples.
const smoothOver = 5

// draw gives each run a column: the limit, above the requests served and refused.
func draw(path string, runs []*run) error {
	var limits, rates []*plot.Plot
	for _, r := range runs {
		var limit, served, refused plotter.XYs
		for i, s := range r.samples {
			limit = append(limit, plotter.XY{X: s.seconds, Y: s.limit})
			if i >= smoothOver {
				was := r.samples[i-smoothOver]
				passed := s.seconds - was.seconds
				served = append(served, plotter.XY{X: s.seconds, Y: (s.served - was.served) / passed})
				refused = append(refused, plotter.XY{X: s.seconds, Y: (s.refused - was.refused) / passed})
			}
		}
		capacity := float64(r.served.Load()) / r.ideal.Seconds()
		atOnce := float64(r.atOnce)
		if r.rate > 0 {
			atOnce = capacity * r.work.Seconds()
		}
		top, err := panel("attempts in flight", atOnce, series{"the limit", limit, blue})
		if err != nil {
			return err
		}
		bottom, err := panel("requests a second", capacity, series{"served", served, green}, series{"refused", refused, orange})
		if err != nil {
			return err
		}
		top.Title.Text, bottom.X.Label.Text = r.name, "seconds"
		limits, rates = append(limits, top), append(rates, bottom)
	}

	canvas, pad := vgimg.New(12*vg.Inch, 5.5*vg.Inch), vg.Points(10)
	tiles := vgdraw.Tiles{Rows: 2, Cols: len(runs), PadTop: pad, PadBottom: pad, PadLeft: pad, PadRight: pad, PadX: 2 * pad, PadY: pad}
	panels := [][]*plot.Plot{limits, rates}
	for i, row := range plot.Align(panels, tiles, vgdraw.New(canvas)) {
		for j, cell := range row {
			panels[i][j].Draw(cell)
		}
	}
	var picture bytes.Buffer
	if _, err := (vgimg.PngCanvas{Canvas: canvas}).WriteTo(&picture); err != nil {
		return err
	}
	return os.WriteFile(path, picture.Bytes(), 0o666)
}

type series struct {
	name   string
	points plotter.XYs
	color  color.Color
}

func panel(label string, capacity float64, lines ...series) (*plot.Plot, error) {
	p := plot.New()
	p.Y.Label.Text, p.Legend.Top = label, true
	level := plotter.NewFunction(func(float64) float64 { return capacity })
	level.Dashes = []vg.Length{vg.Points(4), vg.Points(3)}
	p.Add(level)
	p.Legend.Add("the server's capacity", level)
	for _, s := range lines {
		line, err := plotter.NewLine(s.points)
		if err != nil {
			return nil, err
		}
		line.Color, line.Width = s.color, vg.Points(1.5)
		p.Add(line)
		p.Legend.Add(s.name, line)
	}
	p.X.Min, p.Y.Min, p.Y.Max = 0, 0, 1.4*max(p.Y.Max, capacity) // with room for the legend
	return p, nil
}
