package python_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/gyre/gyre/python"
)

func ExampleInstall() {
	dir, err := os.MkdirTemp("", "")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	entry, _ := python.Install(dir)
	_, err = os.Stat(filepath.Join(entry, "ray", "train", "__init__.py"))
	fmt.Println("ray.train is there:", err == nil)
	// Output: ray.train is there: true
}
