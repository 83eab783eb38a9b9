//! `cargo xtask test`: every test of the project, on one interpreter.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::project::{require, shell, step};
use crate::python::{Interpreter, PythonOption, Venv};

/// The packages that cannot be built without Python.
pub const WITHOUT_PYTHON: [&str; 5] =
    ["--workspace", "--exclude", "livescope-cli", "--exclude", "livescope-python"];

/// pytest's exit status when it selects no test.
const NO_TESTS_COLLECTED: i32 = 5;

/// pytest's arguments for one process on each core. The tests of one file share slow fixtures, so they stay together.
const IN_PARALLEL: [&str; 3] = ["--numprocesses=auto", "--maxprocesses=8", "--dist=loadfile"];

/// pytest's arguments for the tests that run again on the oldest hosts.
const OLDEST_HOST_TESTS: [&str; 4] = [
    "tests/libraries/test_numba_cache.py",
    "tests/libraries/test_triton_kernels.py",
    "-m",
    "not newest_host_only",
];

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
    /// Run only the Rust and Python tests whose names contain this. pytest also takes `a and not b`
    #[arg(short = 'k', value_name = "PATTERN")]
    pattern: Option<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let sh = shell()?;
    let interpreter = options.python.find()?;
    let pattern = options.pattern.as_deref();
    let has_run_tests = if options.libraries {
        run_against_libraries(&sh, &interpreter, pattern)?
    } else {
        run_own_tests(&sh, &interpreter, options)?
    };
    ensure!(has_run_tests, "no test matches {:?}", pattern.unwrap_or_default());
    Ok(())
}

/// Returns whether any test ran, as do the functions below.
fn run_own_tests(sh: &Shell, interpreter: &Interpreter, options: &Options) -> Result<bool> {
    let pattern = options.pattern.as_deref();
    if !options.no_embedding {
        interpreter.require_library("--no-embedding leaves out the tests that need it.")?;
    }
    require(sh, &["cc"], "a C compiler named cc, for the example compiler's test")?;
    require(sh, &["rustfmt"], "rustfmt, for the generated code (rustup component add rustfmt)")?;

    step("A virtual environment");
    let venv = interpreter.venv_for(sh, "test")?;

    if pattern.is_none() {
        step("Generated code");
        crate::codegen::run(sh, true)?;
    }

    step("Rust tests and doctests, with no Python");
    // Should one of these crates come to need PyO3, its build fails on this name.
    let pure = || cmd!(sh, "cargo test --quiet {WITHOUT_PYTHON...}").env("PYO3_PYTHON", "no-python-here");
    let mut has_run_tests = cargo_test(pure, pattern)?;

    if !options.no_embedding {
        step("Rust tests and doctests, with the `python` feature");
        let embedded = || {
            venv.activated(sh, "cargo")
                .args(["test", "--quiet", "--workspace", "--exclude", "livescope-python", "--all-features"])
                .env("CARGO_TARGET_DIR", interpreter.folder().join("embedded"))
        };
        has_run_tests |= cargo_test(embedded, pattern)?;
    }

    step("The Python package");
    venv.install_package(sh, "dev", &interpreter.folder().join("extension"))?;

    if pattern.is_none() {
        step("Stubs against the extension");
        let stubtest =
            venv.python(sh, ["-m", "mypy.stubtest", "livescope", "--mypy-config-file", "pyproject.toml"]);
        stubtest.args(["--allowlist", "xtask/stubtest-allowlist.txt"]).run()?;
    }

    step("Python tests");
    Ok(pytest(sh, &venv, &["tests/python"], pattern, None)? || has_run_tests)
}

fn run_against_libraries(sh: &Shell, interpreter: &Interpreter, pattern: Option<&str>) -> Result<bool> {
    step("A virtual environment with the libraries");
    let venv = interpreter.venv_with_package(sh, "libraries")?;

    step("Tests against the libraries");
    let has_run_tests = pytest(sh, &venv, &["tests/libraries"], pattern, None)?;

    step("Tests against the oldest Numba and Triton");
    // A folder ahead of the environment, since a second environment would mean a second build.
    let oldest = interpreter.folder().join("oldest-hosts");
    sh.remove_path(&oldest)?;
    let install = venv.pip_install(sh).args(["--group", "oldest-hosts", "--no-warn-conflicts", "--target"]);
    install.arg(&oldest).run()?;
    Ok(pytest(sh, &venv, &OLDEST_HOST_TESTS, pattern, Some(&oldest))? || has_run_tests)
}

fn cargo_test<'a>(command: impl Fn() -> Cmd<'a>, pattern: Option<&str>) -> Result<bool> {
    // `cargo test` succeeds when nothing matches, so list the matches first.
    if let Some(pattern) = pattern
        && !command().args(["--", "--list", pattern]).read()?.contains(": test")
    {
        return Ok(false);
    }
    command().arg("--").args(pattern).run()?;
    Ok(true)
}

/// `packages` is a folder whose packages replace those of the environment.
fn pytest(
    sh: &Shell,
    venv: &Venv,
    tests: &[&str],
    pattern: Option<&str>,
    packages: Option<&Path>,
) -> Result<bool> {
    let selection = pattern.into_iter().flat_map(|pattern| ["-k", pattern]);
    let command = venv
        .python(sh, ["-m", "pytest", "--quiet"])
        .args(IN_PARALLEL)
        .args(tests)
        .args(selection)
        .envs(packages.map(|it| ("PYTHONPATH", it)));
    let status = Command::from(command).status()?;
    ensure!(
        status.success() || status.code() == Some(NO_TESTS_COLLECTED) && pattern.is_some(),
        "pytest failed"
    );
    Ok(status.success())
}
