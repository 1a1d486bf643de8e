// Mapper writes OLD to the file db through a mapping, and then NEW once the file go exists.
// The second write changes neither the size of db nor its times.
package main

import (
	"log"
	"os"
	"syscall"
	"time"
)

func main() {
	must(os.WriteFile("db", []byte("..."), 0o644))
	file, err := os.OpenFile("db", os.O_RDWR, 0)
	must(err)
	memory, err := syscall.Mmap(int(file.Fd()), 0, 3, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	must(err)
	copy(memory, "OLD")
	for began := time.Now(); time.Since(began) < 2*time.Minute; time.Sleep(10 * time.Millisecond) {
		if os.Remove("go") == nil {
			copy(memory, "NEW")
			return
		}
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
