// Mapper writes OLD to the file db through a mapping, and then NEW once the file go exists.
// The second write changes neither the size of db nor its times.
//
// Given a file and a text, it writes that over the start of the file in the same way, and exits.
package main

import (
	"log"
	"os"
	"syscall"
	"time"
)

func main() {
	if len(os.Args) == 3 {
		copy(mapStart(os.Args[1]), os.Args[2])
		return
	}
	must(os.WriteFile("db", []byte("..."), 0o644))
	memory := mapStart("db")
	copy(memory, "OLD")
	for began := time.Now(); time.Since(began) < 2*time.Minute; time.Sleep(10 * time.Millisecond) {
		if os.Remove("go") == nil {
			copy(memory, "NEW")
			return
		}
	}
}

func mapStart(name string) []byte {
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	must(err)
	memory, err := syscall.Mmap(int(file.Fd()), 0, 3, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	must(err)
	return memory
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
