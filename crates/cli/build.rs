//! Lets the binary find the Python that it embeds.

fn main() {
    pyo3_build_config::add_libpython_rpath_link_args();
    let executable = pyo3_build_config::get().executable().unwrap_or("python3");
    println!("cargo::rustc-env=LIVESCOPE_PYTHON={executable}");
}
