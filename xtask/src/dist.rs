//! `cargo xtask dist`: builds what users install, and tries each way of installing outside the checkout.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use xshell::{Cmd, Shell, cmd};

use crate::project::{require, root, shell, step};
use crate::python::{Interpreter, PythonOption, Venv};

const LICENCES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    python: PythonOption,
    /// What to build and try; all by default. Those by git URL take the last commit
    ways: Vec<Way>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Way {
    /// A wheel, left in target/dist
    Wheel,
    /// Each extra from that wheel, with its example
    Extras,
    /// A source distribution, left in target/dist
    Sdist,
    /// pip install git+file://...
    PipGit,
    /// cargo install --path crates/cli
    CargoInstall,
    /// A new Rust project on livescope-qual-names by git URL, with no Python
    OneCrate,
    /// A new Rust project on the facade by git URL
    Facade,
    /// The crates as they would be published, left in target/dist
    Crates,
}

pub fn run(options: &Options) -> Result<()> {
    let sh = shell()?;
    require(&sh, &["git"], "git")?;
    let interpreter = options.python.find()?;
    let tools = interpreter.venv_for(&sh, "build")?;
    let ways = if options.ways.is_empty() { Way::value_variants() } else { &options.ways };
    if ways.iter().any(|way| matches!(way, Way::CargoInstall | Way::Facade)) {
        interpreter.require_library("Without it, only cargo-install and facade cannot be tried.")?;
    }
    // Sharing a folder saves building the dependencies once for each way.
    sh.set_var("CARGO_TARGET_DIR", interpreter.folder().join("dist"));

    for way in ways {
        step(
            &way.to_possible_value()
                .and_then(|value| value.get_help().cloned())
                .unwrap_or_default()
                .to_string(),
        );
        let outside = sh.create_temp_dir()?;
        let trial = Trial { sh: &sh, interpreter: &interpreter, tools: &tools, outside: outside.path() };
        match way {
            Way::Wheel => trial.pip_install(trial.maturin(&["build", "--release"])?),
            Way::Extras => trial.extras(),
            Way::Sdist => trial.pip_install(trial.maturin(&["sdist"])?),
            Way::PipGit => trial.pip_install(format!("git+{}", git_url())),
            Way::CargoInstall => trial.cargo_install(),
            Way::OneCrate => trial.one_crate(),
            Way::Facade => trial.facade(),
            Way::Crates => trial.crates(),
        }?;
    }
    eprintln!("\nAll work: {ways:?}");
    Ok(())
}

fn git_url() -> String {
    format!("file://{}", root().display().to_string().replace('%', "%25").replace(' ', "%20"))
}

/// One way of installing, tried in an empty folder.
struct Trial<'a> {
    sh: &'a Shell,
    interpreter: &'a Interpreter,
    tools: &'a Venv,
    outside: &'a Path,
}

impl Trial<'_> {
    /// Builds one file with maturin.
    fn maturin(&self, args: &[&str]) -> Result<PathBuf> {
        let out = self.outside.join("built");
        self.tools.python(self.sh, ["-m", "maturin"]).args(args).arg("--out").arg(&out).run()?;
        self.keep(self.sh.read_dir(out)?.first().context("maturin built nothing")?)
    }

    fn keep(&self, file: &Path) -> Result<PathBuf> {
        let kept = self.sh.create_dir("target/dist")?.join(file.file_name().unwrap_or_default());
        self.sh.copy_file(file, &kept)?;
        Ok(kept)
    }

    fn pip_install(&self, what: impl AsRef<OsStr>) -> Result<()> {
        let _outside = self.sh.push_dir(self.outside);
        let venv = self.interpreter.venv(self.sh, self.outside.join("venv"), &[])?;
        venv.pip_install(self.sh).arg("--no-cache-dir").arg(what).run()?;
        let files = venv.python(self.sh, ["-m", "pip", "show", "--files", "livescope"]);
        expect(files, &[&LICENCES[..], &["py.typed", "command.pyi"]].concat())?;
        self.main_job(|| self.sh.cmd(venv.program("livescope")))?;
        self.main_job(|| venv.python(self.sh, ["-m", "livescope"]))
    }

    fn extras(&self) -> Result<()> {
        let wheel = self.maturin(&["build", "--release"])?;
        let _outside = self.sh.push_dir(self.outside);
        for (host, result) in [("joblib", "[12, 18, 12]"), ("numba", "21.0"), ("triton", "-> 3.0")] {
            let venv = self.interpreter.venv(self.sh, self.outside.join(format!("venv-{host}")), &[])?;
            venv.pip_install(self.sh).arg(format!("{}[{host}]", wheel.display())).run()?;
            let example = format!("cache_with_{host}.py");
            self.sh.copy_file(root().join("docs/examples").join(&example), &example)?;
            expect(venv.python(self.sh, [example]).env("TRITON_CACHE_DIR", "cache"), &[result])?;
        }
        Ok(())
    }

    fn cargo_install(&self) -> Result<()> {
        self.cargo()
            .args(["install", "--quiet", "--path", "crates/cli", "--root"])
            .arg(self.outside)
            .run()?;
        let _outside = self.sh.push_dir(self.outside);
        // Cargo sets this for xtask; a user's shell does not.
        self.main_job(|| self.sh.cmd(self.outside.join("bin/livescope")).env_remove("LD_LIBRARY_PATH"))
    }

    fn main_job<'a>(&self, livescope: impl Fn() -> Cmd<'a>) -> Result<()> {
        self.sh.copy_file(root().join("docs/examples/orbit.py"), "orbit.py")?;
        expect(livescope().args(["resolve", "orbit.py:gravity"]), &["settings.softening", "1000.0"])?;
        expect(livescope().args(["fingerprint", "orbit.py:gravity"]), &["ls3-"])
    }

    fn cargo(&self) -> Cmd<'_> {
        self.tools.activated(self.sh, "cargo")
    }

    /// Starts a project in the current folder that depends on one of our crates by git URL.
    fn new_project(&self, dependency: &[&str], example: &str) -> Result<()> {
        let url = git_url();
        cmd!(self.sh, "cargo init --quiet --vcs none --name trial").run()?;
        cmd!(self.sh, "cargo add --quiet --git {url} {dependency...}").run()?;
        Ok(self.sh.copy_file(root().join("docs/examples").join(example), "src/main.rs")?)
    }

    fn one_crate(&self) -> Result<()> {
        let _outside = self.sh.push_dir(self.outside);
        self.new_project(&["livescope-qual-names"], "names.rs")?;
        expect(cmd!(self.sh, "cargo run --quiet").env("PYO3_PYTHON", "no-python-here"), &["model.layers[0]"])
    }

    fn facade(&self) -> Result<()> {
        let _outside = self.sh.push_dir(self.outside);
        self.new_project(&["livescope", "--features", "python"], "facade.rs")?;
        cmd!(self.sh, "cargo add --quiet pyo3@0.30").run()?;
        cmd!(self.sh, "cargo add --quiet --build pyo3-build-config@0.30").run()?;
        self.sh
            .write_file("build.rs", "fn main() { pyo3_build_config::add_libpython_rpath_link_args(); }")?;
        expect(self.cargo().args(["run", "--quiet"]), &["RATE: 2 -> 3"])
    }

    fn crates(&self) -> Result<()> {
        let published = ["--workspace", "--exclude", "livescope-python", "--exclude", "xtask"];
        // A folder of its own: Cargo takes a packaged version that it has built before to be unchanged.
        let package = self.cargo().args(["package", "--quiet", "--allow-dirty"]).args(published);
        package.env("CARGO_TARGET_DIR", self.outside).run()?;
        let files = self.sh.read_dir(self.outside.join("package"))?;
        for file in files.iter().filter(|file| file.extension() == Some("crate".as_ref())) {
            let kept = self.keep(file)?;
            expect(cmd!(self.sh, "tar -tf {kept}"), &[&LICENCES[..], &["README.md"]].concat())?;
        }
        Ok(())
    }
}

/// Runs the command, which must succeed and print each of `wanted`.
fn expect(command: Cmd<'_>, wanted: &[&str]) -> Result<()> {
    eprintln!("$ {command}");
    let printed = command.read()?;
    for text in wanted {
        ensure!(printed.contains(text), "`{command}` did not print {text:?}, but:\n{printed}");
    }
    Ok(())
}
