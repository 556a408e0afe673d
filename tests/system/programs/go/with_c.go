// The scenes that cross into C.
package main

// void c_entry(void), c_without_frame_pointer(void), c_calls_back(void);
import "C"

func init() {
	scenes["cgo"] = goCaller
	scenes["clobbered"] = goCallerOfClobbering
	scenes["callback"] = goCallerOfCallback
}

//go:noinline
func goCaller() { C.c_entry() }

//go:noinline
func goCallerOfClobbering() { C.c_without_frame_pointer() }

//go:noinline
func goCallerOfCallback() { C.c_calls_back() }

//export calledFromC
func calledFromC() { outer() }
