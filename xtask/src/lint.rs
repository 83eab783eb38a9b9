//! `cargo xtask lint`: formatters, linters, types and API documentation.

use anyhow::Result;
use xshell::cmd;

use crate::project::{require, shell, step};
use crate::python::PythonOption;
use crate::test::WITHOUT_PYTHON;

pub fn run(python: &PythonOption) -> Result<()> {
    let sh = shell()?;
    let interpreter = python.find()?;
    require(&sh, &["cargo", "fmt"], "rustfmt (rustup component add rustfmt)")?;
    require(&sh, &["cargo", "clippy"], "clippy (rustup component add clippy)")?;

    step("Python");
    let venv = interpreter.venv_for(&sh, "lint")?;
    venv.python(&sh, ["-m", "ruff", "format", "--check"]).run()?;
    venv.python(&sh, ["-m", "ruff", "check"]).run()?;
    venv.python(&sh, ["-m", "mypy"]).run()?;

    step("Rust");
    cmd!(sh, "cargo fmt --all --check").run()?;
    let target_dir = interpreter.folder().join("lint");
    for packages in [&WITHOUT_PYTHON[..], &["--workspace", "--all-features"]] {
        let cargo = |task| {
            venv.activated(&sh, "cargo")
                .args([task, "--quiet"])
                .args(packages)
                .env("CARGO_TARGET_DIR", &target_dir)
        };
        cargo("clippy").args(["--all-targets", "--keep-going", "--", "-D", "warnings"]).run()?;
        cargo("doc").args(["--no-deps", "--keep-going"]).env("RUSTDOCFLAGS", "-D warnings").run()?;
    }
    Ok(())
}
