//! Getting one stack of every thread into the pool.

use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use super::registry::Registry;
use crate::ThreadId;
use crate::hosted::capture::Note;
use crate::hosted::platform::SampleSource;

/// How long it goes on after the last answer.
const TIMEOUT: Duration = Duration::from_secs(1);

/// The `caller` has posted its own.
pub(super) fn take<S: SampleSource>(registry: &mut Registry<'_, S>, caller: ThreadId) {
    let (recorder, platform) = (registry.recorder, registry.recorder.platform);
    registry.search(platform.now(), true);
    registry.read_names();
    let is_sampling = registry.is_sampling();
    let Registry { threads, source, .. } = registry;
    for tracked in threads.iter().flatten() {
        let is_wanted = tracked.id != caller && !recorder.core().is_hidden(tracked.id);
        tracked.slot.wants_snapshot.store(is_wanted, Relaxed);
    }
    let (mut deadline, mut fewest) = (platform.after(TIMEOUT), usize::MAX);
    while platform.now() < deadline {
        let mut waiting = 0;
        for tracked in threads.iter_mut().flatten() {
            let wants_snapshot = &tracked.slot.wants_snapshot;
            if wants_snapshot.load(Relaxed) && recorder.has_buffers_to_spare() {
                match source.cpu_time(&tracked.handle) {
                    Some(_) => source.take_snapshot(&mut tracked.handle),
                    None => wants_snapshot.store(false, Relaxed),
                }
            }
            waiting += usize::from(wants_snapshot.load(Relaxed));
        }
        if waiting == 0 {
            break;
        } else if waiting < fewest {
            (deadline, fewest) = (platform.after(TIMEOUT), waiting);
        }
        recorder.wake_collector();
        std::thread::sleep(Duration::from_millis(1));
    }
    for tracked in threads.iter_mut().flatten() {
        if tracked.slot.wants_snapshot.swap(false, Relaxed) {
            recorder.note(Note::Silent(tracked.id));
        }
        if !is_sampling {
            source.disarm(&mut tracked.handle);
        }
    }
}
