//! The interpreter that a task uses, and virtual environments made from it.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::project::root;

/// The `--python` option.
#[derive(clap::Args)]
pub struct PythonOption {
    /// The interpreter: CPython 3.11 or newer
    #[arg(long, value_name = "PATH", default_value = "python3")]
    python: PathBuf,
}

/// An installed CPython.
pub struct Interpreter {
    executable: PathBuf,
    /// Names the version and the installation, such as `3.14t-1c291ca3`.
    tag: String,
    has_library: bool,
}

impl PythonOption {
    /// Asks the interpreter about itself.
    pub fn find(&self) -> Result<Interpreter> {
        // A shell of its own, so that a relative path starts from the caller's folder.
        let sh = Shell::new()?;
        let (python, script) = (&self.python, root().join("xtask/describe_python.py"));
        let answer = cmd!(sh, "{python} {script}").read().with_context(|| {
            format!(
                "missing prerequisite: CPython 3.11 or newer (tried {}; choose another with --python)",
                python.display()
            )
        })?;
        let [executable, tag, has_library] = answer.lines().collect::<Vec<_>>()[..] else {
            bail!("{} did not describe itself as a Python does: {answer:?}", python.display());
        };
        Ok(Interpreter { executable: executable.into(), tag: tag.into(), has_library: has_library == "True" })
    }
}

impl Interpreter {
    /// The folder for all that is built against this interpreter, so that switching rebuilds nothing.
    pub fn folder(&self) -> PathBuf {
        root().join("target/xtask").join(&self.tag)
    }

    /// Fails unless a Rust program can embed this interpreter.
    pub fn require_library(&self, otherwise: &str) -> Result<()> {
        ensure!(
            self.has_library,
            "missing prerequisite: libpython for {} (Debian: libpython3-dev; conda-forge: libpython). {otherwise}",
            self.executable.display()
        );
        Ok(())
    }

    /// Makes the virtual environment at `path`, unless it is there.
    pub fn venv(&self, sh: &Shell, path: PathBuf, options: &[&str]) -> Result<Venv> {
        let venv = Venv { path };
        if !venv.program("pip").exists() {
            let (python, path) = (&self.executable, &venv.path);
            cmd!(sh, "{python} -m venv --clear {options...} {path}").run().context(
                "missing prerequisite: Python's venv and ensurepip modules (Debian: python3-venv)",
            )?;
        }
        Ok(venv)
    }

    /// The environment that holds one dependency group of `pyproject.toml`.
    pub fn venv_for(&self, sh: &Shell, group: &str) -> Result<Venv> {
        // PyTorch is too large to install for a few tests and rows, so they use the interpreter's own.
        let uses_torch = matches!(group, "libraries" | "bench");
        let options: &[&str] = if uses_torch { &["--system-site-packages"] } else { &[] };
        let venv = self.venv(sh, self.folder().join(format!("venv-{group}")), options)?;
        venv.pip_install(sh).arg("pip>=25.1").run()?; // the first with --group
        venv.pip_install(sh).args(["--group", group]).run()?;
        Ok(venv)
    }

    /// The environment of a dependency group, with a debug build of this tree's package installed.
    pub fn venv_with_package(&self, sh: &Shell, group: &str) -> Result<Venv> {
        let venv = self.venv_for(sh, group)?;
        venv.install_package(sh, "dev", &self.folder().join("extension"))?;
        Ok(venv)
    }
}

/// A virtual environment.
pub struct Venv {
    path: PathBuf,
}

impl Venv {
    fn programs(&self) -> PathBuf {
        self.path.join(if cfg!(windows) { "Scripts" } else { "bin" })
    }

    /// The path of one of its programs.
    pub fn program(&self, name: &str) -> PathBuf {
        self.programs().join(name).with_extension(env::consts::EXE_EXTENSION)
    }

    /// Any program, with the environment active and PyO3 pointed at it.
    pub fn activated<'a>(&self, sh: &'a Shell, program: impl AsRef<Path>) -> Cmd<'a> {
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([self.programs()].into_iter().chain(env::split_paths(&inherited)));
        sh.cmd(program)
            .env("PATH", path.unwrap_or(inherited))
            .env("VIRTUAL_ENV", &self.path)
            .env("PYO3_PYTHON", self.program("python"))
            .env_remove("PYTHONPATH")
            .env_remove("CONDA_PREFIX")
    }

    /// Its Python, with arguments.
    pub fn python<'a>(&self, sh: &'a Shell, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Cmd<'a> {
        self.activated(sh, self.program("python")).args(args)
    }

    /// `pip install`, to be given what to install.
    pub fn pip_install<'a>(&self, sh: &'a Shell) -> Cmd<'a> {
        self.python(sh, ["-m", "pip", "install", "--quiet"])
    }

    /// Builds the package with a Cargo profile and installs it. The environment must hold maturin.
    pub fn install_package(&self, sh: &Shell, profile: &str, target_dir: &Path) -> Result<()> {
        self.pip_install(sh)
            .args(["--no-build-isolation", "--force-reinstall", "."])
            .arg(format!("--config-settings=maturin.build-args=--profile {profile}"))
            .env("CARGO_TARGET_DIR", target_dir)
            .run()
            .context("the Python package did not build")
    }
}
