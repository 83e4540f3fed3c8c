package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gyre/gyre/internal/testing/testenv"
)

// Keys, as WebDriver has them.
const (
	keyTab, keyEnter, keyEscape, keyHome = "\ue004", "\ue007", "\ue00c", "\ue011"
)

// launch starts a program that lasts as long as the test, and returns the first group of a pattern once it has printed
// that.
func launch(t *testing.T, pattern, name string, args ...string) (*exec.Cmd, string) {
	t.Helper()
	command := exec.Command(name, args...)
	r, w, err := os.Pipe()
	if command.Stdout, command.Stderr = w, w; err == nil {
		err = command.Start()
	}
	if _ = w.Close(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _, _ = command.Process.Kill(), command.Wait(), r.Close() })
	said := ""
	for lines := bufio.NewScanner(r); lines.Scan(); said += lines.Text() + "\n" {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, r) }()
			return command, match[1]
		}
	}
	t.Fatalf("%s said only:\n%s", command, said)
	return nil, ""
}

// A browser is Chromium, driven by WebDriver.
type browser struct {
	*testing.T
	session string // its URL
}

// newBrowser is for a test that is testenv.Inside.
func newBrowser(t *testing.T) *browser {
	_, port := launch(t, `started successfully on port (\d+)`, testenv.Watcher(t, "chromedriver", false), "--port=0")
	args := []string{
		"--headless", "--disable-gpu", "--disable-background-networking", "--disable-dev-shm-usage",
		"--window-size=1280,900",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	list, _ := json.Marshal(args)
	b := &browser{t, "http://127.0.0.1:" + port + "/session"}
	b.session += "/" + ask[struct{ SessionID string }](b, "",
		`{"capabilities":{"alwaysMatch":{"acceptInsecureCerts":true,"timeouts":{"script":120000},
		"goog:loggingPrefs":{"browser":"SEVERE"},"goog:chromeOptions":{"args":`+string(list)+`}}}}`).SessionID
	t.Cleanup(func() {
		for _, entry := range ask[[]struct{ Source, Message string }](b, "/se/log", `{"type":"browser"}`) {
			if entry.Source != "network" { // a refusal, which the page shows
				t.Errorf("the browser complained: %s", entry.Message)
			}
		}
		quit, _ := http.NewRequest(http.MethodDelete, b.session, nil)
		if reply, err := http.DefaultClient.Do(quit); err == nil {
			_ = reply.Body.Close()
		}
	})
	return b
}

func ask[T any](b *browser, route, body string) T {
	b.Helper()
	reply, err := http.Post(b.session+route, "application/json", strings.NewReader(body))
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _ = reply.Body.Close() }()
	text, _ := io.ReadAll(reply.Body)
	var answer struct{ Value T }
	if err := json.Unmarshal(text, &answer); err != nil || reply.StatusCode != http.StatusOK {
		b.Fatalf("%s %s: %v: %.1000s", route, body, err, text)
	}
	return answer.Value
}

func (b *browser) do(route, body string) {
	b.Helper()
	ask[json.RawMessage](b, route, body)
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

func (b *browser) open(url string) { b.do("/url", `{"url":`+quoted(url)+`}`) }

// await waits until an expression holds. In it, $ finds an element, and text is that of the page. One that reads an
// element which the page has not drawn does not hold yet.
func (b *browser) await(expression string) {
	b.Helper()
	script := `const [done] = arguments, $ = s => document.querySelector(s), limit = Date.now() + 60000;
		(function look() {
			const text = document.body.innerText;
			let why = "";
			try {
				if (` + expression + `) return done("");
			} catch (error) {
				why = error;
			}
			if (Date.now() > limit) done([location.hash, text, why].join("\n")); else setTimeout(look, 10);
		})();`
	if page := ask[string](b, "/execute/async", `{"args":[],"script":`+quoted(script)+`}`); page != "" {
		b.Fatalf("waited in vain for %s, on %s", expression, page)
	}
}

// shows waits for texts, and then checks that the page fits its window.
func (b *browser) shows(texts ...string) {
	b.Helper()
	list, _ := json.Marshal(texts)
	b.await(string(list) + `.every(t => text.includes(t)) && document.documentElement.scrollWidth <= innerWidth`)
}

// click goes straight to the element, which a live page may be moving.
func (b *browser) click(selector string) {
	b.Helper()
	b.await(`$(` + quoted(selector) + `) && !$(` + quoted(selector) + `).click()`)
}

func (b *browser) focus(selector string) {
	b.Helper()
	b.await(`$(` + quoted(selector) + `) && !$(` + quoted(selector) + `).focus()`)
}

func (b *browser) press(keys string) {
	b.Helper()
	actions := `{"type":"pause"}`
	for _, key := range keys {
		actions += `,{"type":"keyDown","value":` + quoted(string(key)) + `},{"type":"keyUp","value":` +
			quoted(string(key)) + `}`
	}
	b.do("/actions", `{"actions":[{"type":"key","id":"keys","actions":[`+actions+`]}]}`)
}

// choose picks an option of the menu that has a label.
func (b *browser) choose(label, value string) {
	b.Helper()
	b.await(`(window.menu = [...document.querySelectorAll("label")].find(l => l.textContent.startsWith(` +
		quoted(label) + `))?.querySelector("select")) &&
		(menu.value = ` + quoted(value) + `) === menu.value && menu.dispatchEvent(new Event("change"))`)
}

// newTab opens one, which hides the present one until back is called.
func (b *browser) newTab() (back func()) {
	b.Helper()
	old := ask[struct{ TargetInfo struct{ TargetID string } }](b, "/goog/cdp/execute",
		`{"cmd":"Target.getTargetInfo","params":{}}`).TargetInfo.TargetID
	b.do("/window", `{"handle":`+quoted(ask[struct{ Handle string }](b, "/window/new", `{"type":"tab"}`).Handle)+`}`)
	return func() {
		b.open("about:blank")
		b.do("/window", `{"handle":`+quoted(old)+`}`)
	}
}

// look saves a screenshot, if GYRE_TEST_SCREENSHOTS names a folder for them.
func (b *browser) look(name string) {
	if dir := os.Getenv("GYRE_TEST_SCREENSHOTS"); dir != "" {
		picture := ask[struct{ Data []byte }](b, "/goog/cdp/execute",
			`{"cmd":"Page.captureScreenshot","params":{"captureBeyondViewport":true}}`).Data
		if err := os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o666); err != nil {
			b.Error(err)
		}
	}
}

func (b *browser) narrow() {
	b.do("/goog/cdp/execute",
		`{"cmd":"Emulation.setDeviceMetricsOverride","params":{"width":360,"height":700,"deviceScaleFactor":1,`+
			`"mobile":false}}`)
}
