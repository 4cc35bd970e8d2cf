// Loops that never call anything must be preempted, by SIGURG, for each collection to finish.
package main

// #include <pthread.h>
// #include <signal.h>
// #include <time.h>
// static clockid_t own_clock(void) { clockid_t own; pthread_getcpuclockid(pthread_self(), &own); return own; }
// static long millis(clockid_t of) { struct timespec t; clock_gettime(of, &t); return t.tv_sec * 1000 + t.tv_nsec / 1000000; }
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
	clocks := make(chan C.clockid_t, 1)
	go func() {
		runtime.LockOSThread()
		clocks <- C.own_clock()
		spinInGo()
	}()
	clock := <-clocks
	sum := C.long(0)
	for round := 0; round < 100; round++ {
		if round == 50 {
			signal.Ignore(syscall.SIGWINCH)
		}
		runtime.GC()
		sum = C.add(sum, C.long(round))
	}
	// A second of its own, however crowded the machine is.
	for end := C.millis(clock) + 1000; C.millis(clock) < end; {
		time.Sleep(20 * time.Millisecond)
	}
	stop.Store(true)
	fmt.Println(sum)
}
