//! The crates against the released ones.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use super::rustdoc;
use crate::project::{root, step};
use crate::python::{Interpreter, Venv};
use crate::test::WITHOUT_PYTHON;

/// It must be able to read the JSON of the toolchain's rustdoc.
const SEMVER_CHECKS: &str = "cargo-semver-checks@0.51.0";

pub fn compare(sh: &Shell, interpreter: &Interpreter, venv: &Venv, released: &Path) -> Result<()> {
    step("Packages and their features");
    let lost: Vec<_> = features(sh, released)?.difference(&features(sh, root())?).cloned().collect();
    ensure!(lost.is_empty(), "these were released, and are gone: {}", lost.join(", "));

    let checker = semver_checks(sh)?;
    let with_python = ["--workspace", "--exclude", "livescope-python", "--all-features"];
    // The facade re-exports every crate but the command's.
    let builds: [(&[&str], &[&str]); 2] =
        [(&WITHOUT_PYTHON, &["livescope"]), (&with_python, &["livescope", "livescope_cli"])];
    for (packages, top_crates) in builds {
        step(&format!("Rust items of {}", packages.join(" ")));
        let document = |tree: &Path, side: &str| {
            let _tree = sh.push_dir(tree);
            rustdoc::document(sh, venv, packages, &interpreter.folder().join("compat").join(side))
        };
        let (old, new) = (document(released, "released")?, document(root(), "today")?);
        for top in top_crates {
            let folder = sh.create_temp_dir()?;
            let (old_file, new_file) = (folder.path().join("old.json"), folder.path().join("new.json"));
            sh.write_file(&old_file, rustdoc::merge(&old, top)?.to_string())?;
            sh.write_file(&new_file, rustdoc::merge(&new, top)?.to_string())?;
            // Under 1.0 a new minor version may break anything by Cargo's rules, but not by ours.
            cmd!(sh, "{checker} semver-checks --release-type minor")
                .args(["--baseline-rustdoc".as_ref(), old_file.as_os_str()])
                .args(["--current-rustdoc".as_ref(), new_file.as_os_str()])
                .run()?;
        }
    }
    Ok(())
}

/// Each package's name, and `package/feature` for each of its features.
fn features(sh: &Shell, tree: &Path) -> Result<BTreeSet<String>> {
    let _tree = sh.push_dir(tree);
    let metadata: Value = cmd!(sh, "cargo metadata --no-deps --format-version 1").read()?.parse()?;
    let mut names = BTreeSet::new();
    for package in metadata["packages"].as_array().context("cargo metadata lists no packages")? {
        let name = package["name"].as_str().unwrap_or_default();
        let features = package["features"].as_object().into_iter().flat_map(|features| features.keys());
        names.extend(features.map(|feature| format!("{name}/{feature}")));
        names.insert(name.to_owned());
    }
    Ok(names)
}

/// The checker on the `PATH`, else one built into `target`.
fn semver_checks(sh: &Shell) -> Result<PathBuf> {
    let name = "cargo-semver-checks";
    if crate::project::require(sh, &[name], name).is_ok() {
        return Ok(name.into());
    }
    step("Building cargo-semver-checks, once");
    let tools = root().join("target/tools");
    cmd!(sh, "cargo install --quiet --locked --debug {SEMVER_CHECKS} --root {tools}")
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .run()?;
    Ok(tools.join("bin").join(name))
}
