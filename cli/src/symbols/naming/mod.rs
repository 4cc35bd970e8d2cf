//! Giving each step of a stack its frames, from the binaries or from a recording.

mod caller_cache;
mod code_at_hand;
mod frame;
mod identity;
mod recorded;
mod resolver;
mod step_frames;
mod warnings;

pub use self::code_at_hand::CodeAtHand;
pub use self::frame::{FrameId, FrameKind, FrameTable, LocationId, NamedFrame};
pub use self::identity::Identities;
pub use self::recorded::RecordedNames;
pub use self::resolver::{Hints, Resolved, Resolver};
