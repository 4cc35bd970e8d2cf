//! Split DWARF: the entries of a unit, in a `.dwo` file or a `.dwp` package.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use gimli::{DwarfPackage, SectionId};

use crate::symbols::binary::file::{Reader, contents, section_reader};
use crate::symbols::binary::split_debug_paths::SplitDebugPaths;

/// Where Rust says it built its standard library, whose `.dwo` files it does not ship.
const RUST_BUILD_DIRECTORY: &str = "/rustc";

pub struct SplitUnit {
    pub sections: gimli::Dwarf<Reader>,
    pub unit: gimli::Unit<Reader>,
}

pub struct SplitFiles {
    split_paths: SplitDebugPaths,
    packages: OnceCell<Vec<DwarfPackage<Reader>>>,
    missing: OnceCell<PathBuf>,
}

impl SplitFiles {
    pub fn new(split_paths: SplitDebugPaths) -> Self {
        Self { split_paths, packages: OnceCell::new(), missing: OnceCell::new() }
    }

    /// The first file that was needed and is gone, or is of another build.
    pub fn missing(&self) -> Option<&Path> {
        self.missing.get().map(PathBuf::as_path)
    }

    /// The rest of `skeleton`, if it is one.
    pub fn load(&self, skeleton: gimli::UnitRef<'_, Reader>) -> Option<SplitUnit> {
        let id = skeleton.dwo_id?;
        let name = skeleton.attr_string(skeleton.dwo_name().ok()??).ok()?;
        let directory = skeleton.comp_dir.map(|found| found.to_string_lossy()).unwrap_or_default();
        let recorded = Path::new(&*directory).join(&*name.to_string_lossy());

        let open_packages =
            || self.split_paths.packages().filter_map(|path| package(&path)).collect();
        let packages = self.packages.get_or_init(open_packages).iter();
        let packed = packages.filter_map(|package| package.find_cu(id, skeleton.dwarf).ok()?);
        let loose = self.split_paths.places(&recorded).filter_map(|path| {
            let object = open(&path)?;
            let mut sections = gimli::Dwarf::load(|section| read(&object, section)).ok()?;
            sections.make_dwo(skeleton.dwarf);
            Some(sections)
        });
        let found = packed.chain(loose).find_map(|sections| {
            let mut headers = sections.units();
            let headers = std::iter::from_fn(|| headers.next().ok()?);
            let mut units = headers.filter_map(|header| sections.unit(header).ok());
            let mut unit = units.find(|unit| unit.dwo_id == Some(id))?;
            unit.copy_relocated_attributes(&skeleton);
            Some(SplitUnit { sections, unit })
        });
        if found.is_none() && !recorded.starts_with(RUST_BUILD_DIRECTORY) {
            self.missing.get_or_init(|| recorded);
        }
        found
    }
}

fn open(path: &Path) -> Option<object::File<'static>> {
    object::File::parse(contents(path).ok()?).ok()
}

fn package(path: &Path) -> Option<DwarfPackage<Reader>> {
    let object = open(path)?;
    DwarfPackage::load(|section| read(&object, section), section_reader(&object, ".none")).ok()
}

fn read(object: &object::File<'static>, section: SectionId) -> gimli::Result<Reader> {
    Ok(section_reader(object, section.dwo_name().unwrap_or(".none")))
}
