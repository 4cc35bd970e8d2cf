//! What JSON calls the choices that a dump makes. These are promises.

use serde::{Serialize, Serializer};
use tickprof::format::{Clock, Fallback, Origin, SourceKind, System, TakenBy};

pub trait Token: Copy {
    fn token(self) -> &'static str;

    /// For people.
    fn words(self) -> String {
        self.token().replace('_', " ")
    }
}

macro_rules! tokens {
    ($($type:ty { $($choice:ident = $token:literal),* })*) => {$(
        impl Token for $type {
            fn token(self) -> &'static str {
                match self {
                    $(Self::$choice => $token,)*
                }
            }
        }
    )*};
}

tokens! {
    Origin {
        Dump = "dump", MemoryImage = "memory_image", JosLine = "jos_line",
        AddressList = "address_list"
    }
    System { None = "none", Linux = "linux", Windows = "windows", MacOs = "macos" }
    TakenBy { Handler = "handler", ProfilerThread = "profiler_thread" }
    Clock { Ticks = "timer", Cpu = "cpu", Wall = "wall", Instructions = "instructions" }
    SourceKind {
        Unknown = "unknown", Events = "events", Timers = "timers", Signals = "signals",
        Suspension = "suspension", Emulator = "emulator", Stub = "stub", Outside = "outside"
    }
    Fallback {
        None = "none", Forbidden = "forbidden", Seccomp = "seccomp", Unsupported = "unsupported",
        Signal = "signal", OldKernel = "old_kernel"
    }
}

/// `None` for the choice that a dump makes by saying nothing.
pub fn stated<T: Default + PartialEq>(choice: T) -> Option<T> {
    (choice != T::default()).then_some(choice)
}

pub fn serialize<S: Serializer>(choice: &Option<impl Token>, out: S) -> Result<S::Ok, S::Error> {
    choice.map(Token::token).serialize(out)
}

/// The token of one of the command's own enums, for people.
pub fn words(choice: impl Serialize) -> String {
    serde_json::json!(choice).as_str().unwrap_or_default().replace('_', " ")
}
