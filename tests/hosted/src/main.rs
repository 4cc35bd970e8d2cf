//! `scenarios NAME [ARGUMENT…]` runs one program under test. Each prints what it measured of itself
//! as `name=value` lines, for the test to hold its profile against.

mod allocator;
mod scenarios;
mod work;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (name, arguments) = arguments.split_first().expect("the name of a scenario");
    let (_, scenario) =
        scenarios::all().find(|(known, _)| known == name).expect("a known scenario");
    if let Err(error) = scenario(arguments) {
        eprintln!("scenario failed: {error}");
        std::process::exit(2);
    }
}
