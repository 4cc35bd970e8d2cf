//! Each way to install, tried from a folder outside the checkout.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::install::{self, VERSION};
use crate::setup::{Package, system_packages};
use crate::shell::{Run, cargo, repository, target_dir};
use crate::{capi, dist};

const RUST_PROGRAM: &str = r#"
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

const C_PROGRAM: &str = r#"
#include <time.h>
#ifdef LINKED
#include <tickprof.h>
#else
#define tickprof_init() 0
#endif

__attribute__((noinline)) void installed_work(void) {
    for (volatile int step = 0; step < 1000000; step++) {}
}

int main(void) {
    if (tickprof_init() != 0) return 1;
    while (clock() < CLOCKS_PER_SEC / 10) installed_work();
    return 0;
}
"#;

pub fn run() -> Result<()> {
    system_packages(&[
        Package::program("git", "git").dnf("git").pacman("git"),
        Package::program("pkg-config", "pkg-config").dnf("pkgconf").pacman("pkgconf"),
    ])?;
    let outside = OutsideFolder::new()?;
    outside.from_packages()?;
    outside.from_git()?;
    // Last, so that the command in `target/debug` is the checkout's again.
    outside.from_path()?;
    let command = install::build_command("dev")?;
    outside.into_a_prefix(&command)?;
    outside.from_the_archive(&command)?;
    Ok(fs::remove_dir_all(&outside.0)?)
}

/// A folder outside the checkout, where no workspace or configuration of ours applies.
struct OutsideFolder(PathBuf);

#[allow(clippy::wrong_self_convention, reason = "they name where it is installed from and to")]
impl OutsideFolder {
    /// Its name is the same on every run, so that builds replace the last ones instead of adding up.
    fn new() -> Result<Self> {
        let mut hasher = DefaultHasher::new();
        repository().hash(&mut hasher);
        let outside = Self(env::temp_dir().join(format!("tickprof-install-{:x}", hasher.finish())));
        if outside.0.exists() {
            fs::remove_dir_all(&outside.0)?;
        }
        fs::create_dir(&outside.0)?;
        fs::write(outside.0.join("program.c"), C_PROGRAM)?;
        outside.shell("cc -O1 -o plain program.c").read()?;
        Ok(outside)
    }

    /// Builds as the checkout's tests do and in their folder, which has the dependencies already.
    fn cargo(&self, arguments: &str) -> Result<Command> {
        let mut cargo = cargo(arguments);
        cargo.current_dir(&self.0).env("CARGO_TARGET_DIR", target_dir("")?);
        cargo.env("CARGO_PROFILE_DEV_DEBUG", "line-tables-only").env_remove("TICKPROF_LIBRARY");
        Ok(cargo)
    }

    fn shell(&self, line: &str) -> Command {
        let mut shell = Command::new("bash");
        shell.args(["-ec", line]).current_dir(&self.0).env("XDG_CACHE_HOME", self.0.join("cache"));
        shell.env_remove("TICKPROF_LIBRARY").env_remove("LD_LIBRARY_PATH");
        shell
    }

    fn from_packages(&self) -> Result<()> {
        let names = ["tickprof", "tickprof-unwind", "tickprof-cli"];
        cargo("package --allow-dirty --no-verify")
            .args(names.map(|name| format!("--package={name}")))
            .env("CARGO_TARGET_DIR", target_dir("")?)
            .run()?;
        let [library, unwinder, command] = names.map(|name| format!("{name}-{VERSION}"));
        for name in [&library, &unwinder, &command] {
            let package = target_dir("package")?.join(format!("{name}.crate"));
            Command::new("tar").current_dir(&self.0).arg("xzmf").arg(package).run()?;
        }
        // The libraries are not in a registry, so their packages stand in for them.
        let [library, unwinder] =
            [library, unwinder].map(|name| format!("path = '{}'", self.0.join(name).display()));
        let mut install = self.cargo("install --debug --locked --root package --path")?;
        install.args([command, format!("--config=patch.crates-io.tickprof.{library}")]);
        install.arg(format!("--config=patch.crates-io.tickprof-unwind.{unwinder}")).run()?;
        self.profile_a_new_project("package", &library)?;

        let refusal = "! package/bin/tickprof record --preload -- ./plain 2>&1";
        let refusal = self.shell(refusal).read()?;
        ensure!(refusal.contains("cargo xtask capi"), "without the library it said {refusal}");
        let shared = capi::build(None)?.join("libtickprof.so");
        self.records("package", Some(&shared))
    }

    fn from_git(&self) -> Result<()> {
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
        self.cargo("install --debug --locked --root git tickprof-cli --git")?.arg(&url).run()?;
        self.profile_a_new_project("git", &format!("git = '{url}'"))?;
        fs::remove_dir_all(history)?;
        self.records("git", None)
    }

    fn from_path(&self) -> Result<()> {
        let mut install = self.cargo("install --debug --locked --root path --path")?;
        install.arg(repository().join("cli")).run()?;
        self.records("path", None)
    }

    fn into_a_prefix(&self, command: &Path) -> Result<()> {
        let prefix = "a prefix";
        // The second time it replaces the first.
        (0..2).try_for_each(|_| install::install(&self.0.join(prefix), command))?;
        self.records(prefix, None)?;
        self.links_c_programs(prefix)?;
        let complete = "source 'a prefix/share/bash-completion/completions/tickprof'; \
                        COMP_WORDS=(tickprof reco) COMP_CWORD=1; _tickprof tickprof reco tickprof; \
                        echo $COMPREPLY";
        let completed = self.shell(complete).read()?;
        ensure!(completed == "record\n", "bash completed `reco` to {completed:?}");
        Ok(())
    }

    fn from_the_archive(&self, command: &Path) -> Result<()> {
        let archive = dist::pack(command, &self.0)?;
        Command::new("tar").current_dir(&self.0).arg("xzf").arg(archive).run()?;
        fs::rename(
            self.0.join(format!("tickprof-{VERSION}-{}", capi::host()?)),
            self.0.join("moved"),
        )?;
        self.records("moved", None)?;
        self.links_c_programs("moved")?;
        let index =
            "for it in moved/lib/tickprof/*/libtickprof.a; do grep -c tickprof_core_init $it; done";
        let kernels = self.shell(index).read()?.lines().count();
        ensure!(kernels == 13, "the archive has {kernels} libraries for kernels");
        Ok(())
    }

    /// The command in `root` must record a program, with a library that is not the checkout's.
    fn records(&self, root: &str, library: Option<&Path>) -> Result<()> {
        let record = "--preload -- sh -c 'echo $LD_PRELOAD; ./plain'";
        let line = format!("PATH='{root}/bin':$PATH; tickprof record {record}; tickprof report");
        let shown = self.shell(&line).envs(library.map(|it| ("TICKPROF_LIBRARY", it))).read()?;
        let (preloaded, report) = shown.split_once('\n').context("the command printed nothing")?;
        ensure!(
            Path::new(preloaded).starts_with(self.0.join("cache"))
                && report.contains("installed_work"),
            "the command in {root} gave {shown}"
        );
        fs::remove_file(self.0.join("profile.tickprof"))?;
        Ok(fs::remove_dir_all(self.0.join("cache"))?)
    }

    fn links_c_programs(&self, root: &str) -> Result<()> {
        for (static_to_cc, static_to_pkg_config) in [("", ""), ("-static", "--static")] {
            let flags = format!("$(pkg-config {static_to_pkg_config} --cflags --libs tickprof)");
            let line = format!(
                "eval cc -O1 -DLINKED {static_to_cc} -o linked program.c {flags}; \
                 TICKPROF_OUT=linked.tickprof ./linked; '{root}/bin/tickprof' report linked.tickprof"
            );
            let search = self.0.join(root).join("lib/pkgconfig");
            let report = self.shell(&line).env("PKG_CONFIG_PATH", search).read()?;
            ensure!(report.contains("installed_work"), "a program built on {root} gave {report}");
        }
        Ok(())
    }

    /// Builds a program on the library from `source`, and reads its dump with the command in `root`.
    fn profile_a_new_project(&self, root: &str, source: &str) -> Result<()> {
        let project = self.0.join(root).join("project");
        fs::create_dir_all(project.join("src"))?;
        fs::write(project.join("src/main.rs"), RUST_PROGRAM)?;
        let package = "[package]\nname = 'new-project'\nedition = '2021'";
        let manifest = format!("{package}\n[dependencies]\ntickprof = {{ {source} }}\n");
        fs::write(project.join("Cargo.toml"), manifest)?;
        let dump = self.cargo("run")?.current_dir(&project).read()?;
        fs::write(self.0.join("dump"), dump)?;

        let export = |format| {
            self.shell(&format!("{root}/bin/tickprof export dump --format {format}")).read()
        };
        let folded = export("folded")?;
        ensure!(folded == "0xc0de 1234\n", "the command in {root} gave {folded:?}");
        let svg = export("svg")?;
        ensure!(
            svg.contains("0xc0de (1,234 samples, 100.00%)"),
            "the command in {root} drew {svg}"
        );
        Ok(())
    }
}
