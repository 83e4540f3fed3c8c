package bench

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/png"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

// Each of these words is one token.
var commonWords = strings.Fields(`the of and to in is that it was for on are as with they at be this from have or by one
	had not but what all were when we there can an your which their said if do will each about how up out them then many
	some so these would other into has more two like time could make than first been now people made over down only way
	find use may water long little very after words called just where most know get through back much good new write`)

// someWords makes up a text. The lengths are log-normal, and cut at four times their mean.
func someWords(r *rand.Rand, mean float64) string {
	const spread = 0.6
	words := make([]string, 1+int(mean*min(math.Exp(spread*r.NormFloat64()-spread*spread/2), 4)))
	for i := range words {
		words[i] = commonWords[r.IntN(len(commonWords))]
	}
	return strings.Join(words, " ")
}

// writeChats makes up conversations of about 200 tokens, of which the chat template adds 30.
func writeChats(path string, rows int) error {
	var text []byte
	r := rand.New(rand.NewPCG(1, 1))
	for range rows {
		text = fmt.Appendf(text, `{"messages":[{"role":"user","content":%q},{"role":"assistant","content":%q}]}`+"\n",
			someWords(r, 70), someWords(r, 100))
	}
	return os.WriteFile(path, text, 0o666)
}

// writeReviews makes up texts of about 60 tokens, whose last word gives away the label.
func writeReviews(path string, rows int) error {
	text, r := []byte("text,y\n"), rand.New(rand.NewPCG(1, 1))
	for i := range rows {
		text = fmt.Appendf(text, "%s %s\n", someWords(r, 57), []string{"awful,bad", "wonderful,good"}[i%2])
	}
	return os.WriteFile(path, text, 0o666)
}

// writePhotos makes up images in a folder for each of two classes. The classes look alike, so that the loss depends
// little on the order in which either side reads them.
func writePhotos(path string, rows int) (err error) {
	const side = 224
	r := rand.New(rand.NewPCG(1, 1))
	for i := range rows {
		photo, stripe := image.NewRGBA(image.Rect(0, 0, side, side)), 4*(1+r.IntN(32))
		for j := range photo.Pix {
			if photo.Pix[j] = byte(r.IntN(192) + j%photo.Stride/stripe%2*64); j%4 == 3 {
				photo.Pix[j] = 255
			}
		}
		var file bytes.Buffer
		dir := filepath.Join(path, fmt.Sprint(i%2))
		err = errors.Join(err, png.Encode(&file, photo), os.MkdirAll(dir, 0o777),
			os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".png")), file.Bytes(), 0o666))
	}
	return err
}
