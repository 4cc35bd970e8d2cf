//! The scenarios, in files that match those of their tests.

mod controls;
mod endings;
mod hazards;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(target_os = "linux")]
mod restarts;
mod runtime;
mod shares;
mod soak;
mod stacks;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
mod wine;

pub type Outcome = Result<(), Box<dyn std::error::Error>>;
pub type Scenario = (&'static str, fn(&[String]) -> Outcome);

/// Lists a file's scenarios under the names of their functions.
macro_rules! scenarios {
    ($($name:ident),* $(,)?) => {
        pub const ALL: &[super::Scenario] = &[$((stringify!($name), $name)),*];
    };
}
use scenarios;

pub fn all() -> impl Iterator<Item = &'static Scenario> {
    const FILES: &[&[Scenario]] = &[
        controls::ALL,
        endings::ALL,
        hazards::ALL,
        #[cfg(target_os = "linux")]
        linux::ALL,
        #[cfg(target_os = "macos")]
        macos::ALL,
        #[cfg(target_os = "linux")]
        restarts::ALL,
        runtime::ALL,
        shares::ALL,
        soak::ALL,
        stacks::ALL,
        #[cfg(unix)]
        unix::ALL,
        #[cfg(windows)]
        windows::ALL,
        #[cfg(windows)]
        wine::ALL,
    ];
    FILES.iter().copied().flatten()
}
