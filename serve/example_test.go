package serve_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/gyre/gyre/serve"
)

func ExampleOpen() {
	ctx, mux, folder := context.Background(), http.NewServeMux(), "../testdata/stored/1/end"

	handler, err := serve.Open(ctx, serve.Deployment{ModelPath: folder})
	if err != nil {
		log.Fatal(err)
	}
	defer handler.Close()
	mux.Handle("/pets/", http.StripPrefix("/pets", handler))

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/pets/predict",
		strings.NewReader(`{"instances":[{"size":0.1,"born":"2020-01-28","colour":"red","marks":[1,1]}]}`)))
	var reply struct{ Predictions []serve.Prediction }
	err = json.NewDecoder(w.Body).Decode(&reply)
	fmt.Println(reply.Predictions[0].Class, err)
	// Output: cat <nil>
}
