//! The command beside other programs: its exports in their readers, and itself once installed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};

use crate::setup::{Package, system_packages};
use crate::shell::{Run, cargo, repository, target_dir};

const NPM_PACKAGES: [&str; 2] = ["speedscope@1.25.0", "jsdom@26.1.0"];
const VERSION: &str = env!("CARGO_PKG_VERSION");

const NEW_PROJECT: &str = r#"
use tickprof::{Config, Sample, StaticProfiler};

static PROFILER: StaticProfiler<256> = StaticProfiler::new();

fn main() {
    PROFILER.init(Config::new()).unwrap();
    (0..1234).for_each(|_| PROFILER.record(Sample::new(0xc0de)));
    let mut dump = String::new();
    PROFILER.dump(&mut dump).unwrap();
    print!("{dump}");
}
"#;

pub fn run() -> Result<()> {
    real_readers()?;
    let outside = Outside::new()?;
    outside.install_from_git()?;
    outside.install_from_packages()?;
    Ok(fs::remove_dir_all(&outside.0)?)
}

fn real_readers() -> Result<()> {
    system_packages(&[
        // Go ships Google's pprof as `go tool pprof`.
        Package::program("go", "golang-go").dnf("golang").pacman("go").brew("go"),
        Package::program("npm", "npm").dnf("npm").pacman("npm").brew("node"),
    ])?;
    let prefix = target_dir("npm")?;
    let installed = prefix.join(NPM_PACKAGES.join("+"));
    if !installed.exists() {
        let options = ["install", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix"];
        Command::new("npm").args(options).arg(&prefix).args(NPM_PACKAGES).run()?;
        fs::write(installed, "")?;
    }
    cargo("test --package tickprof-cli --test readers")
        .env("NODE_PATH", prefix.join("node_modules"))
        .run()
}

/// A folder outside the checkout, where no workspace or configuration of ours applies.
struct Outside(PathBuf);

impl Outside {
    /// Its name is the same on every run, so that builds replace the last ones instead of adding up.
    fn new() -> Result<Self> {
        let mut hasher = DefaultHasher::new();
        repository().hash(&mut hasher);
        let path = env::temp_dir().join(format!("tickprof-install-{:x}", hasher.finish()));
        if path.exists() {
            fs::remove_dir_all(&path)?;
        }
        fs::create_dir(&path)?;
        Ok(Self(path))
    }

    /// Builds as the checkout's tests do and in their folder, which has the dependencies already.
    fn cargo(&self, arguments: &str) -> Result<Command> {
        let mut cargo = cargo(arguments);
        cargo.current_dir(&self.0).env("CARGO_TARGET_DIR", target_dir("")?);
        cargo.env("CARGO_PROFILE_DEV_DEBUG", "line-tables-only");
        Ok(cargo)
    }

    fn install_from_git(&self) -> Result<()> {
        // A commit of the files as they are now, which the checkout's own history may lack.
        let history = self.0.join("tickprof.git");
        let git = |arguments: &str| {
            let mut git = Command::new("git");
            git.current_dir(repository())
                .env("GIT_DIR", &history)
                .env("GIT_WORK_TREE", repository());
            git.args("-c user.name=test -c user.email=test -c commit.gpgsign=false".split(' '));
            git.args(arguments.split(' ')).read()
        };
        git("init")?;
        git("add --all")?;
        git("commit --no-verify --message=Everything")?;

        let url = format!("file://{}", history.display());
        self.cargo("install --debug --locked --root from-git tickprof-cli --git")?
            .arg(&url)
            .run()?;
        self.profile_a_new_project("from-git", &format!("git = '{url}'"))
    }

    fn install_from_packages(&self) -> Result<()> {
        cargo("package --package tickprof --package tickprof-cli --allow-dirty --no-verify")
            .env("CARGO_TARGET_DIR", target_dir("")?)
            .run()?;
        let [library, command] =
            ["tickprof", "tickprof-cli"].map(|name| format!("{name}-{VERSION}"));
        for name in [&library, &command] {
            let package = target_dir("package")?.join(format!("{name}.crate"));
            Command::new("tar").current_dir(&self.0).arg("xzmf").arg(package).run()?;
        }
        // The library is not in a registry yet, so its package stands in for it.
        let library = format!("path = '{}'", self.0.join(library).display());
        let mut install = self.cargo("install --debug --locked --root from-package --path")?;
        install.args([command, format!("--config=patch.crates-io.tickprof.{library}")]).run()?;
        self.profile_a_new_project("from-package", &library)
    }

    /// Builds a program on the library from `source`, and reads its dump with the command in `root`.
    fn profile_a_new_project(&self, root: &str, source: &str) -> Result<()> {
        let project = self.0.join(root).join("project");
        fs::create_dir_all(project.join("src"))?;
        fs::write(project.join("src/main.rs"), NEW_PROJECT)?;
        let package = "[package]\nname = 'new-project'\nedition = '2021'";
        let manifest = format!("{package}\n[dependencies]\ntickprof = {{ {source} }}\n");
        fs::write(project.join("Cargo.toml"), manifest)?;
        let dump = self.cargo("run")?.current_dir(&project).read()?;
        fs::write(project.join("dump"), dump)?;

        let tickprof = |arguments: &str| {
            let program = self.0.join(Path::new(root).join("bin/tickprof"));
            Command::new(program).current_dir(&project).args(arguments.split(' ')).read()
        };
        let folded = tickprof("export dump --format folded")?;
        ensure!(folded == "0xc0de 1234\n", "the command {root} gave {folded:?}");
        let svg = tickprof("export dump --format svg")?;
        ensure!(svg.contains("0xc0de (1,234 samples, 100.00%)"), "the command {root} drew {svg}");
        Ok(())
    }
}
