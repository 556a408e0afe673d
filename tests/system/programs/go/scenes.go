// Spends its time in the call stack that its argument names, for the milliseconds of CPU in its
// second argument.
package main

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

var sink uint64

var scenes = map[string]func(){
	"plain":     outer,
	"inlined":   host,
	"deep":      func() { recurse(60) },
	"clock":     readClock,
	"system":    listCallers,
	"signalled": raiseSignals,
}

// Has no frame, so a walk by frame pointers would leave its caller out.
//
//go:noinline
func leaf() {
	for i := uint64(0); i < 500000; i++ {
		sink += i * i
	}
}

//go:noinline
func middle() {
	leaf()
	sink++
}

//go:noinline
func outer() {
	middle()
	sink++
}

func inlinedInner() {
	leaf() // line of inlinedInner
}

func inlinedOuter() {
	inlinedInner() // line of inlinedOuter
}

//go:noinline
func host() {
	inlinedOuter() // line of host
	sink++
}

// Sixty of these frames are several times as large as the copy of the stack.
//
//go:noinline
func recurse(depth int) {
	var ballast [128]uint64
	ballast[sink%128] = sink
	if depth > 1 {
		recurse(depth - 1)
	} else {
		middle()
	}
	sink += ballast[depth]
}

// The vdso runs on the system stack.
//
//go:noinline
func readClock() {
	for i := 0; i < 10000; i++ {
		sink += uint64(time.Now().Nanosecond())
	}
}

// The runtime walks a goroutine's stack from the system stack.
//
//go:noinline
func listCallers() {
	var callers [16]uintptr
	for i := 0; i < 1000; i++ {
		sink += uint64(runtime.Callers(0, callers[:]))
	}
}

// The runtime's handler runs on a stack of its own.
//
//go:noinline
func raiseSignals() {
	process, thread := os.Getpid(), syscall.Gettid()
	for i := 0; i < 1000; i++ {
		syscall.Tgkill(process, thread, syscall.SIGURG)
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func main() {
	runtime.LockOSThread()
	milliseconds, _ := strconv.Atoi(os.Args[2])
	for cpuTime() < time.Duration(milliseconds)*time.Millisecond {
		scenes[os.Args[1]]()
	}
}
