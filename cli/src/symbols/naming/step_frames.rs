//! The frames that one step of a stack stands for.

use super::frame::{FrameKind, FrameTable, MOST_ALIASES, NamedFrame};
use crate::model::layout::LINUX;
use crate::model::stack::marker_name;
use crate::symbols::matching::{Image, LoadedCode, Origin, Place};
use crate::symbols::repair::Step;

/// The innermost inlined frame comes first.
pub fn name(
    table: &mut FrameTable,
    loaded: &LoadedCode<'_>,
    place: Place<'_>,
    step: Step,
) -> Vec<NamedFrame> {
    let mut marker = |name| vec![table.plain(FrameKind::Marker, name, "", 0)];
    let (address, instruction) = match step {
        Step::Pc(pc) => (pc, pc),
        Step::Return(address) => (address, address.wrapping_sub(1)),
        Step::Marked(of) => return marker(marker_name(of)),
        Step::Elided => return marker("[elided]"),
        Step::Unknown => return marker("[unknown]"),
        Step::Truncated => return marker("[truncated]"),
    };
    match place {
        Place::Foreign => {
            let name = format!("[foreign {address:#x}]");
            vec![table.plain(FrameKind::Foreign, &name, "[foreign]", address)]
        }
        Place::Generated { code, .. } if loaded.is_in_linux(address) => {
            vec![table.plain(FrameKind::Function, &code.name, LINUX, address)]
        }
        Place::Generated { code, start } => vec![NamedFrame {
            file: code.file.as_deref().map(|file| table.text(file)),
            line: code.line_at(instruction - start),
            ..table.plain(FrameKind::Generated, &code.name, "[generated]", address)
        }],
        Place::Region(region, None) => {
            let region = &loaded.regions[region];
            vec![match region.origin {
                Origin::Module(module) => {
                    unnamed(table, &region.name, address.wrapping_sub(module.start))
                }
                _ => {
                    table.plain(FrameKind::Unnamed, &format!("{address:#x}"), &region.name, address)
                }
            }]
        }
        Place::Region(region, Some(Image { binary, bias })) => {
            let region = &loaded.regions[region];
            let module = match region.origin {
                Origin::Module(_) if !region.name.is_empty() => region.name.as_str().into(),
                _ => binary.file.name(),
            };
            let address = address.wrapping_sub(*bias);
            let instruction = instruction.wrapping_sub(*bias);
            let sources = binary.sources(instruction);
            let outermost = sources.len() - 1;
            let frames = sources.into_iter().enumerate().map(|(depth, source)| NamedFrame {
                aliases: match depth == outermost {
                    true => binary
                        .aliases(instruction)
                        .take(MOST_ALIASES)
                        .map(|of| table.text(&of))
                        .collect(),
                    false => Vec::new(),
                },
                definition: source.definition,
                file: source.file.map(|file| table.text(&file)),
                line: source.line.filter(|&line| line != 0),
                inlined: depth < outermost,
                ..match source.name {
                    Some(name) => table.plain(FrameKind::Function, &name, &module, address),
                    None => {
                        let start = binary.start_of_unnamed(instruction).unwrap_or(address);
                        NamedFrame { address, ..unnamed(table, &module, start) }
                    }
                }
            });
            frames.collect()
        }
    }
}

fn unnamed(table: &mut FrameTable, module: &str, address: u64) -> NamedFrame {
    let name = format!("{address:#x} [{}]", module.trim_matches(['[', ']']));
    table.plain(FrameKind::Unnamed, &name, module, address)
}
