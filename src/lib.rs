//! A sampling profiler that needs no operating system.

#![no_std]
