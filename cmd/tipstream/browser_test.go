//go:build integration

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/testbed"
)

// tab is a page in a headless Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, address string) tab {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("no-sandbox", os.Getuid() == 0), chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	page := tab{t, ctx}
	page.do(chromedp.Navigate(address))
	return page
}

func (b tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, actions...))
}

func evaluate[T any](b tab, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	require.NoError(b.t, err)
	return value
}

func (b tab) text(selector string) string {
	return evaluate[string](b, fmt.Sprintf("document.querySelector(%q)?.textContent ?? ''", selector))
}

func (b tab) await(selector, wanted string) {
	b.t.Helper()
	testbed.Eventually(b.t, wanted+" in "+selector, func() bool { return strings.Contains(b.text(selector), wanted) })
}

func TestDashboardInABrowser(t *testing.T) {
	s := newShell(t)
	const key = "0123456789abcdef"
	s.env = append(s.env, "TIPSTREAM_API_KEY="+key, "TMPDIR="+s.dir)
	demo := s.serve("demo")
	page := openTab(t, demo.dashboard())
	page.await("#state", "Locked")
	page.do(chromedp.SendKeys(chromedp.CSS("#login input"), key+"\r"))
	page.await("#state", "Live")

	predictions := func() int {
		n, _ := strconv.Atoi(strings.ReplaceAll(page.text("#step-predictions b"), ",", ""))
		return n
	}
	testbed.Eventually(t, "a count", func() bool { return predictions() > 0 })
	before := predictions()
	testbed.Eventually(t, "the count to rise", func() bool { return predictions() > before })
	page.await("#rides", "SYNTHETIC")
	page.await("#map svg", "card rides")
	page.await("#accuracy", "flat rate")
	page.await("#report-table", "mean_tip")
	page.await("#chart-latency", "median")

	page.do(chromedp.SendKeys(chromedp.CSS("#try [name=trip_distance]"), "\r"))
	page.await("#answer", "chance of a tip")
	assert.Regexp(t, `^\$\d\.\d\d$`, page.text("#answer b"))

	const markup = `<script>document.title="run"</script><img src=x>`
	data, err := filepath.Glob(s.path("tipstream-demo-*"))
	require.NoError(t, err)
	for side, half := range map[string]string{"trips": aTrip, "fares": aFare} {
		half = strings.Replace(half, `"7A21"`, strconv.Quote(markup), 1) + "\n"
		s.ends(0, s.pipe(half+half, "publish", side, "--data", data[0]))
	}
	page.await("#rejects", "<script>")
	page.do(chromedp.SendKeys(chromedp.CSS("#medallion"), markup))
	page.await("#rides td", markup)
	assert.Zero(t, evaluate[int](page, `document.querySelectorAll("main script, main img").length + (document.title == "run")`))

	page.do(chromedp.EmulateViewport(360, 740))
	assert.LessOrEqual(t, evaluate[int](page, `document.documentElement.scrollWidth`), 360, "a phone would scroll sideways")

	s.interrupt(0, demo)
	page.await("#state", "Disconnected")
}
