// Much of its time is the collector's, on the threads' own stacks. It exits as soon as it is done.
package main

import (
	"fmt"
	"sort"
	"syscall"
)

func cpuMicros() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return (usage.Utime.Nano() + usage.Stime.Nano()) / 1000
}

//go:noinline
func allocate(done chan int) {
	rows := map[string][]int{}
	for round := 0; cpuMicros() < 1000000; round++ {
		for row := 0; row < 1000; row++ {
			values := make([]int, 20+row%50)
			sort.Ints(values)
			rows[fmt.Sprint(round%50, row)] = values
		}
	}
	done <- len(rows)
}

//go:noinline
func last() (sum int) {
	for end := cpuMicros() + 30000; cpuMicros() < end; {
		for step := 0; step < 100000; step++ {
			sum += step * step
		}
	}
	return
}

func main() {
	done := make(chan int)
	go allocate(done)
	go allocate(done)
	fmt.Println(<-done+<-done > 0, last() != 0)
}
