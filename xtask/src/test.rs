//! `cargo xtask test`: every test of the project, on one interpreter.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::project::{require, shell, step};
use crate::python::{Interpreter, PythonOption};

/// The packages that cannot be built without Python.
pub const WITHOUT_PYTHON: [&str; 5] =
    ["--workspace", "--exclude", "livescope-cli", "--exclude", "livescope-python"];

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    python: PythonOption,
    /// Leave out the Rust tests that embed Python, for an interpreter that comes without libpython
    #[arg(long)]
    no_embedding: bool,
    /// Run the tests against real libraries and hosts instead. They install several gigabytes
    #[arg(long)]
    libraries: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let sh = shell()?;
    let interpreter = options.python.find()?;
    if options.libraries {
        return run_against_libraries(&sh, &interpreter);
    }
    if !options.no_embedding {
        interpreter.require_library("--no-embedding leaves out the tests that need it.")?;
    }
    require(&sh, &["cc"], "a C compiler named cc, for the example compiler's test")?;
    require(&sh, &["rustfmt"], "rustfmt, for the generated code (rustup component add rustfmt)")?;

    step("A virtual environment");
    let venv = interpreter.venv_for(&sh, "test")?;

    step("Generated code");
    crate::codegen::run(&sh, true)?;

    step("Rust tests and doctests, with no Python");
    // Should one of these crates come to need PyO3, its build fails on this name.
    cmd!(sh, "cargo test --quiet {WITHOUT_PYTHON...}").env("PYO3_PYTHON", "no-python-here").run()?;

    if !options.no_embedding {
        step("Rust tests and doctests, with the `python` feature");
        venv.activated(&sh, "cargo")
            .args(["test", "--quiet", "--workspace", "--exclude", "livescope-python", "--all-features"])
            .env("CARGO_TARGET_DIR", interpreter.folder().join("embedded"))
            .run()?;
    }

    step("The Python package");
    venv.install_package(&sh, "dev", &interpreter.folder().join("extension"))?;

    step("Stubs against the extension");
    let stubtest =
        venv.python(&sh, ["-m", "mypy.stubtest", "livescope", "--mypy-config-file", "pyproject.toml"]);
    stubtest.args(["--allowlist", "xtask/stubtest-allowlist.txt"]).run()?;

    step("Python tests");
    Ok(venv.python(&sh, ["-m", "pytest", "--quiet"]).run()?)
}

fn run_against_libraries(sh: &Shell, interpreter: &Interpreter) -> Result<()> {
    step("A virtual environment with the libraries");
    let venv = interpreter.venv_for(sh, "libraries")?;

    step("The Python package");
    venv.install_package(sh, "dev", &interpreter.folder().join("extension"))?;

    step("Tests against the libraries");
    Ok(venv.python(sh, ["-m", "pytest", "--quiet", "tests/libraries"]).run()?)
}
