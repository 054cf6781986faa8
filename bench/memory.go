package main

import (
	"os"
	"runtime/debug"
)

// touchMemory uses some memory and frees it. A virtual machine's host takes back what has lain idle, and
// the next to use it pays for its return. That would always be the contender after one that stored less.
func touchMemory(bytes int) {
	defer debug.FreeOSMemory()
	memory := make([]byte, bytes)
	for i := 0; i < bytes; i += os.Getpagesize() {
		memory[i] = 1
	}
}
