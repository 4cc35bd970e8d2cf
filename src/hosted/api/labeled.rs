//! A label that follows a task from thread to thread.

use core::pin::Pin;
use core::task::{Context, Poll};

use super::set_label;
use crate::Name;

/// Gives the samples that are taken while `future` is being polled the label `name`, on whichever
/// thread that is. Inside another such future, the inner label holds.
///
/// ```
/// use tickprof::hosted::{labeled, name};
///
/// async fn search() {}
/// async fn serve() {
///     labeled(name("search"), search()).await;
/// }
/// ```
pub fn labeled<F: IntoFuture>(name: Name, future: F) -> Labeled<F::IntoFuture> {
    Labeled { name, future: future.into_future() }
}

/// The future that [`labeled`] returns.
#[derive(Debug)]
#[must_use = "a future does nothing until it is polled"]
pub struct Labeled<F> {
    name: Name,
    future: F,
}

/// Puts the thread's earlier label back, also after a panic.
struct Restore(Option<Name>);

impl Drop for Restore {
    fn drop(&mut self) {
        set_label(self.0);
    }
}

impl<F: Future> Future for Labeled<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let _restore = Restore(set_label(Some(self.name)));
        // SAFETY: `future` is never moved out of, and `Labeled` has no `Drop` or `Unpin` of its own.
        unsafe { self.map_unchecked_mut(|labeled| &mut labeled.future) }.poll(context)
    }
}
