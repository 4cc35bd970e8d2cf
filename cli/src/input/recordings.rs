//! Giving the dumps of a recording the names that came with them.

use std::rc::Rc;

use anyhow::{Result, ensure};
use tickprof::format::{Origin, RECORDING_VERSION};

use crate::Set;
use crate::model::dump::Dump;
use crate::model::recording::{Recorded, Recording};
use crate::model::units::thousands;

/// In a recording's stacks together. One location can stand for any number of inlined frames.
const MOST_NAMED_FRAMES: u64 = 400_000_000;

/// A recording's names are lines with an id of their own, so they arrive as one more of `found`,
/// ahead of their dumps. Returns the true dumps.
pub fn attach(found: Vec<Dump>) -> Result<Vec<Dump>> {
    let mut dumps = Vec::new();
    let mut found = found.into_iter().peekable();
    while let Some(mut dump) = found.next() {
        let Some(mut recording) = dump.recording.take() else {
            dumps.push(dump);
            continue;
        };
        check(&recording)?;
        recording.texts = std::mem::take(&mut dump.names);
        let start = dumps.len();
        dumps.extend(std::iter::from_fn(|| found.next_if(|next| next.recording.is_none())));
        let damaged = dump.lines.damaged.max((!dump.has_ended).into());
        let first = attach_one(Rc::from(recording), damaged, &mut dumps[start..])?;
        first.lines.repeated = first.lines.repeated.saturating_add(dump.lines.repeated);
    }
    Ok(dumps)
}

fn check(recording: &Recording) -> Result<()> {
    let version = recording.head.version;
    ensure!(
        version <= RECORDING_VERSION,
        "it is a recording of version {version}, and this command reads up to \
         {RECORDING_VERSION}: install a newer tickprof"
    );
    ensure!(
        recording.has_at_most(MOST_NAMED_FRAMES),
        "its stacks have more than the limit of {} named frames: record for less time",
        thousands(MOST_NAMED_FRAMES)
    );
    Ok(())
}

/// Returns the recording's first dump, which is charged with the `damaged` lines of the names, and
/// with the dumps that are gone.
fn attach_one(recording: Rc<Recording>, damaged: u64, dumps: &mut [Dump]) -> Result<&mut Dump> {
    let mut missing = Set::from_iter(recording.members.keys().copied());
    let mut members = Vec::new();
    // A partial recording has no names yet, and lists no dumps.
    let is_partial = missing.is_empty() && damaged == 0;
    for dump in dumps {
        // The lines that list the members may be the ones that were lost.
        let is_member = missing.swap_remove(&u64::from(dump.id)) || damaged > 0 || is_partial;
        if dump.kind == Origin::Dump && is_member {
            let recorded = Recorded { recording: recording.clone(), dump: dump.id };
            if let Some(member) = recorded.member() {
                (dump.kind, dump.repetition) = (member.origin, member.run);
                dump.lines.add_broken(member.broken_lines);
                dump.lines.repeated = dump.lines.repeated.saturating_add(member.repeated_lines);
            }
            dump.recorded = Some(recorded).filter(|_| !is_partial);
            dump.part_of = Some(recording.clone());
            members.push(dump);
        }
    }
    if recording.head.one_run != 0 {
        for run in members.chunk_by_mut(|one, next| one.repetition == next.repetition) {
            let origin = run.iter().filter_map(|dump| dump.origin).min();
            run.iter_mut().for_each(|dump| dump.origin = origin);
        }
    }
    ensure!(!members.is_empty(), "the recording ends before its samples: copy all of the file");
    let first = members.swap_remove(0);
    first.lines.add_broken(damaged);
    missing.iter().for_each(|id| first.lines.add_broken(recording.members[id].lines));
    Ok(first)
}
