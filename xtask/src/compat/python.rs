//! The Python package against the released one.

use std::path::Path;

use anyhow::Result;
use xshell::Shell;

use crate::project::step;
use crate::python::{Interpreter, Venv};

/// Compares the stubs, which `cargo xtask test` holds against the extension.
pub fn compare_names(sh: &Shell, venv: &Venv, released: &Path) -> Result<()> {
    step("Python names and signatures");
    let compare = venv.python(sh, ["xtask/compare_stubs.py"]);
    Ok(compare.arg(released.join("crates/python")).arg("crates/python").run()?)
}

/// Runs the release's own tests of its manual and example programs.
pub fn run_examples(sh: &Shell, interpreter: &Interpreter, venv: &Venv, released: &Path) -> Result<()> {
    step("The released manual's examples");
    venv.install_package(sh, "dev", &interpreter.folder().join("extension"))?;
    let _released = sh.push_dir(released);
    let tests = ["tests/python/test_docs.py", "tests/python/test_examples.py"];
    Ok(venv.python(sh, ["-m", "pytest", "--quiet"]).args(tests).run()?)
}
