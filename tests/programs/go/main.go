// Loops that never call anything must be preempted, by SIGURG, for each collection to finish.
package main

// #include <signal.h>
// static long add(long a, long b) { return a + b; }
// static struct sigaction at_start;
// __attribute__((constructor)) static void look(void) { sigaction(SIGURG, 0, &at_start); }
// static int was_signal_free(void) { return at_start.sa_handler == SIG_DFL; }
import "C"

import (
	"fmt"
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
)

var stop atomic.Bool

//go:noinline
func spinInGo() {
	for !stop.Load() {
	}
}

func main() {
	fmt.Println(C.was_signal_free())
	Collect()
}

//export Collect
func Collect() {
	runtime.GOMAXPROCS(2)
	go spinInGo()
	sum := C.long(0)
	for round := 0; round < 100; round++ {
		if round == 50 {
			signal.Ignore(syscall.SIGWINCH)
		}
		runtime.GC()
		sum = C.add(sum, C.long(round))
	}
	time.Sleep(time.Second)
	stop.Store(true)
	fmt.Println(sum)
}
