//! Resolves a live function from Rust, then notices a change to a global that it uses:
//! `cargo run -p livescope --features python --example facade`.

use livescope::{ResolveOptions, Snapshot, resolve};
use pyo3::prelude::*;

const PROGRAM: &str = "\
import math
RATE = 2
def grow(years):
    return math.exp(RATE * years)
";

fn main() -> PyResult<()> {
    Python::initialize();
    Python::attach(|py| {
        // A module that comes from a file, as real ones do, so that there is source to read.
        let folder = py.import("tempfile")?.call_method0("TemporaryDirectory")?;
        let path: std::path::PathBuf = folder.getattr("name")?.extract()?;
        std::fs::write(path.join("growth.py"), PROGRAM)?;
        py.import("sys")?.getattr("path")?.call_method1("insert", (0, path.as_os_str()))?;
        let module = py.import("growth")?;
        let grow = module.getattr("grow")?;

        let resolution = resolve(&grow, &ResolveOptions::default())?;
        for reference in resolution.references() {
            match reference.value() {
                Some(value) => println!("{} = {}", reference.name(), value.bind(py).repr()?),
                None => println!("{} has no value yet", reference.name()),
            }
        }
        assert_eq!(resolution.references().filter(|reference| reference.value().is_some()).count(), 3);

        let snapshot = Snapshot::take(&grow, Default::default())?;
        assert!(snapshot.is_current(py)?);
        module.setattr("RATE", 3)?;
        assert!(!snapshot.is_current(py)?);
        for change in snapshot.changes(py)? {
            println!("{change}");
        }
        folder.call_method0("cleanup").map(drop)
    })
}
