//! What tells a function from others of its name: its binary, and where it is defined.

use std::rc::Rc;

use foldhash::HashMap;

use super::code_at_hand::CodeAtHand;
use super::frame::NamedFrame;
use crate::model::function::Definition;
use crate::symbols::binary::Binary;
use crate::symbols::matching::{Image, LoadedCode, Origin, Place};

#[derive(Default)]
pub struct Identities {
    /// The first path of each build id, so that copies of a binary are one.
    paths: HashMap<Vec<u8>, Rc<str>>,
    /// How many symbols of each name a binary has.
    symbols: HashMap<*const Binary, HashMap<Box<str>, u32>>,
    /// That of the binaries and recordings that have named a frame.
    pub code: CodeAtHand,
}

impl Identities {
    /// Fills in what `frame` has from the place that it is in.
    pub fn complete(&mut self, frame: &mut NamedFrame, loaded: &LoadedCode<'_>, place: Place<'_>) {
        match place {
            Place::Region(region, image) => {
                frame.binary = self.path(loaded.regions[region].origin, image);
                image.inspect(|image| self.code.add_binary(&frame.binary, &image.binary));
                frame.has_unique_name = frame.definition.is_some()
                    && image.is_some_and(|image| self.count(&image.binary, &frame.name) == 1);
            }
            Place::Generated { .. } => {
                frame.definition = frame.file.as_deref().map(Definition::in_file);
                frame.has_unique_name = true;
            }
            Place::Foreign => {}
        }
    }

    pub fn path(&mut self, origin: Origin<'_>, image: Option<&Image>) -> Rc<str> {
        let (path, build_id) = match (image, origin) {
            (Some(Image { binary, .. }), _) => {
                (binary.file.path.to_string_lossy(), &binary.file.build_id)
            }
            (None, Origin::Module(module)) => (module.path.as_str().into(), &module.build_id),
            (None, _) => return "".into(),
        };
        if build_id.is_empty() {
            return path.into();
        }
        self.paths.entry(build_id.clone()).or_insert_with(|| path.into()).clone()
    }

    fn count(&mut self, binary: &Rc<Binary>, name: &str) -> u32 {
        let counts = self.symbols.entry(Rc::as_ptr(binary)).or_insert_with(|| {
            let mut counts = HashMap::default();
            binary.symbols().for_each(|(_, name)| *counts.entry(name.into()).or_default() += 1);
            counts
        });
        counts.get(name).copied().unwrap_or(0)
    }
}
