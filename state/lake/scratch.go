package lake

import (
	"fmt"
	"os"
	"runtime"
)

// createScratch makes a file on the local disk that goes when it is closed, or when the process ends.
func createScratch(purpose string) (*os.File, error) {
	file, err := os.CreateTemp("", "tipstream-"+purpose+"-")
	if err != nil {
		// The cause is left as text: it is not one of the table's files that is missing.
		return nil, fmt.Errorf("the lake needs a temporary folder, which TMPDIR names: %s", err.Error())
	}
	if os.Remove(file.Name()) != nil { // Windows keeps an open file.
		runtime.AddCleanup(file, func(name string) { _ = os.Remove(name) }, file.Name())
	}
	return file, nil
}
