//! Tells the crate which CPython it is built for, and refuses one whose structures it does not know.

fn main() {
    #[cfg(feature = "python")]
    {
        use pyo3_build_config::{PythonAbiKind, PythonImplementation};

        let python = pyo3_build_config::get();
        let (implementation, version) = (python.implementation(), python.version());
        let is_known = implementation == PythonImplementation::CPython
            && version.major == 3
            && (11..=15).contains(&version.minor);
        if !is_known {
            println!(
                "cargo::error=livescope supports CPython 3.11 to 3.15, not {implementation} {version}: it reads \
                 structures that differ in each version"
            );
        } else if matches!(python.target_abi().kind(), PythonAbiKind::Stable(_)) {
            println!(
                "cargo::error=livescope cannot use Python's stable ABI: turn off PyO3's `abi3` features"
            );
        }
        pyo3_build_config::use_pyo3_cfgs();
        pyo3_build_config::add_libpython_rpath_link_args();
        println!("cargo::rustc-check-cfg=cfg(python_library, values(any()))");
        println!("cargo::rustc-cfg=python_library={:?}", python.lib_name().unwrap_or_default());
    }
}
